bench_deps = [mpi_dep, fmt, threads, dependency('CLI11'), dependency('nlohmann_json')]

tagwire_bench = executable('tagwire-bench',
  'collectives.cpp', 'device.cpp', 'files.cpp', 'grids.cpp', 'kernels.cpp', 'main.cpp',
  'one_sided.cpp', 'options.cpp', 'placement.cpp', 'report.cpp', 'threads.cpp',
  dependencies: bench_deps,
  install: true,
  install_rpath: tools_rpath / 'tagwire',
)

executable('limit-of-machine', 'limit/limit.c', dependencies: threads)
