executable('hangs', 'hangs.cpp', dependencies: [mpi_dep, threads], override_options: mostly_waiting)
executable('failures', 'scenarios.cpp', include_directories: all_headers,
  dependencies: queue_harness, override_options: mostly_waiting)
executable('survivors', 'survivors.cpp', dependencies: [mpi_dep, gtest_main],
  override_options: unoptimized)
executable('ulfm', 'ulfm.cpp', include_directories: all_headers,
  dependencies: [mpi_dep, gtest_main, threads],
  override_options: unoptimized)
