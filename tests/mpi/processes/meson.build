executable('processes-tests', 'ports_test.cpp', 'spawn_test.cpp',
  override_options: unoptimized,
  include_directories: all_headers,
  dependencies: [mpi_dep, base, tagwire_dep, gtest_main, threads],
)
