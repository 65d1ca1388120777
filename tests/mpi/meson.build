executable('mpi-tests', 'error_test.cpp', 'request_test.cpp',
  dependencies: [mpi_dep, gtest_main, threads],
)

subdir('comparison')
executable('habits', 'habits.cpp', dependencies: [mpi_dep, threads])
