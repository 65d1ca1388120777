executable('mpi-tests',
  'datatype_test.cpp', 'error_test.cpp', 'object_test.cpp', 'request_test.cpp', 'task_test.cpp',
  'both_apis_test.cpp', 'lifetime_test.cpp', 'resource_test.cpp', 'thread_test.cpp',
  'reduction_test.cpp', 'strided_test.cpp', 'fortran_kinds_test.cpp', 'tool_test.cpp',
  override_options: unoptimized,
  dependencies: [mpi_dep, tagwire_dep, gtest_main, threads],
)

subdir('comparison')
executable('habits', 'habits.cpp', dependencies: [mpi_dep, threads])
executable('counted', 'counted.cpp', dependencies: mpi_dep, override_options: quick_to_build)
executable('soak', 'soak.cpp', dependencies: mpi_dep)
executable('hardware', 'hardware.cpp', dependencies: mpi_dep, export_dynamic: true,
  override_options: unoptimized)
