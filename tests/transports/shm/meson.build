executable('shm-tests', 'buffers_test.cpp', 'method_test.cpp', 'shm_test.cpp',
  dependencies: [core, gtest_main], override_options: quick_to_build)
executable('rings', 'rings.cpp', include_directories: all_headers,
  dependencies: queue_harness, override_options: quick_to_build)
