executable('processes-tests', 'ports_test.cpp', 'spawn_test.cpp',
  override_options: unoptimized,
  dependencies: [mpi_dep, base, tagwire_dep, gtest_main, threads],
)
