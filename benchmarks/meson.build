bench_deps = [mpi_dep, fmt, threads, dependency('CLI11'), dependency('nlohmann_json')]

# This part needs tagwire itself. The rest is also built against other MPI libraries.
bench_deps += declare_dependency(
  compile_args: '-DWITH_CHECK',
  link_with: static_library('check', 'check/check.cpp', 'check/child.cpp', 'check/trial.cpp',
    include_directories: include_directories('..'),
    dependencies: [bench_deps, tagwire_dep],
    override_options: mostly_waiting,
  ),
)

tagwire_bench = executable('tagwire-bench',
  'collectives.cpp', 'device.cpp', 'files.cpp', 'grids.cpp', 'kernels.cpp', 'main.cpp',
  'one_sided.cpp', 'options.cpp', 'placement.cpp', 'report.cpp', 'threads.cpp',
  # A loop that straddles a cache line of code writes its data up to a third slower.
  cpp_args: '-falign-loops=64',
  dependencies: bench_deps,
  install: true,
  install_rpath: tools_rpath / 'tagwire' + ':' + tools_rpath,
)

executable('limit-of-machine', 'limit/limit.c', dependencies: threads)
executable('time-to-recover', 'recovery/recovery.c', dependencies: mpi_dep)
