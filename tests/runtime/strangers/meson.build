executable('strangers', 'strangers_test.cpp', include_directories: all_headers,
  dependencies: [tagwire_dep, gtest, threads], override_options: unoptimized)
