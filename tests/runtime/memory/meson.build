executable('heap-tests', 'heap_test.cpp',
  dependencies: [tagwire_dep, gtest_main, threads], override_options: quick_to_build)
executable('memchecked', 'memchecked.cpp', dependencies: mpi_dep, override_options: unoptimized)
executable('malloc-tests', 'malloc_test.cpp',
  cpp_args: '-fno-builtin', dependencies: [mpi_dep, gtest_main, threads], override_options: unoptimized)
