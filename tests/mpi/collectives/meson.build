# Built from the library's objects, to reach the schedules behind the MPI calls.
executable('algorithms-test', 'algorithms_test.cpp', 'methods_test.cpp',
  objects: mpi_library.extract_all_objects(recursive: true),
  include_directories: mpi_headers,
  dependencies: [mpi_core, gtest],
)
executable('shared-test', 'shared_test.cpp', dependencies: [mpi_dep, gtest_main],
  override_options: quick_to_build)
