executable('shm-tests', 'shm_test.cpp',
  dependencies: [core, gtest_main], override_options: quick_to_build)
executable('rings', 'rings.cpp', include_directories: all_headers,
  dependencies: queue_harness, override_options: quick_to_build)
