executable('strangers', 'strangers_test.cpp', include_directories: all_headers,
  dependencies: [tagwire_dep, gtest, threads], override_options: unoptimized)
executable('spawning', 'spawning.cpp', include_directories: all_headers,
  dependencies: [mpi_dep, gtest, threads], override_options: unoptimized)
