executable('hangs', 'hangs.cpp', dependencies: [mpi_dep, threads], override_options: 'optimization=1')
executable('bad-days', 'scenarios.cpp', include_directories: all_headers,
  dependencies: queue_harness, override_options: 'optimization=1')
