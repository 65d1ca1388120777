executable('windows-test',
  'fixture.cpp', 'concurrency_test.cpp', 'error_test.cpp', 'failure_test.cpp', 'object_test.cpp',
  'random_test.cpp',
  dependencies: [mpi_dep, gtest, threads],
  override_options: unoptimized,
)
