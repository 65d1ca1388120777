executable('files-test',
  'fixture.cpp', 'faults.cpp', 'access_test.cpp', 'failure_test.cpp', 'object_test.cpp',
  'random_test.cpp', 'representation_test.cpp',
  dependencies: [mpi_dep, gtest, threads],
  export_dynamic: true,
  override_options: unoptimized,
)
