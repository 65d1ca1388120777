tagwire_run = executable('tagwire-run',
  'run/agent.cpp', 'run/allocation.cpp', 'run/arguments.cpp', 'run/branches.cpp', 'run/channel.cpp',
  'run/child.cpp', 'run/client.cpp', 'run/doors.cpp', 'run/event_loop.cpp', 'run/foreign_mpi.cpp',
  'run/front_end.cpp', 'run/hosts.cpp', 'run/inquiry.cpp', 'run/job.cpp', 'run/job_plan.cpp',
  'run/job_streams.cpp', 'run/jobs.cpp', 'run/line_merger.cpp', 'run/local_job.cpp', 'run/main.cpp',
  'run/mapping.cpp', 'run/node_protocol.cpp', 'run/node_table.cpp', 'run/nodes.cpp',
  'run/options.cpp', 'run/output_files.cpp', 'run/preload.cpp', 'run/process_tree.cpp',
  'run/pump.cpp', 'run/rank_file.cpp', 'run/rank_streams.cpp', 'run/rank_table.cpp',
  'run/relay.cpp', 'run/remote.cpp', 'run/report_summary.cpp', 'run/sharing.cpp', 'run/signals.cpp',
  'run/slurm_steps.cpp', 'run/spawn_plan.cpp', 'run/spawner.cpp', 'run/survey.cpp',
  'run/text_file.cpp', 'run/tree_protocol.cpp', 'run/verdict.cpp',
  override_options: mostly_waiting,
  cpp_args: ['-DTAGWIRE_VERSION="@0@"'.format(meson.project_version()),
    '-DTAGWIRE_BIN_TO_LIB="@0@"'.format(bin_to_prefix / get_option('libdir'))],
  dependencies: [bootstrap, topology, dependency('CLI11')],
  install: true,
)

executable('tagwire-info',
  '../lib/runtime/gpu.cpp', '../lib/runtime/transports.cpp',
  'info/main.cpp', 'info/text.cpp', 'info/topology.cpp', 'info/transports.cpp',
  cpp_args: '-DTAGWIRE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [core, topology, dependency('CLI11'), dependency('nlohmann_json')],
  override_options: unoptimized,
  # The modules are found by an RPATH, which unlike a RUNPATH also holds for a sanitizer's dlopen.
  link_args: '-Wl,--disable-new-dtags',
  build_rpath: meson.project_build_root() / 'lib',
  install: true,
  install_rpath: tools_rpath,
)

subdir('mpicc')
foreach name, language : wrappers
  configure_file(input: language == {} ? no_fortran : wrapper_template, output: name,
    configuration: language + {
      'INCLUDE_DIR': mpi_build_header_dir.replace('\'', '\'\\\'\''),
      'LIBRARY_DIR': (meson.project_build_root() / 'lib/mpi').replace('\'', '\'\\\'\''),
      'SANITIZERS': get_option('b_sanitize'),
      'VERSION': meson.project_version(),
    },
  )
endforeach
