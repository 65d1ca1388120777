executable('shm-tests', 'shm_test.cpp',
  dependencies: [core, gtest_main], override_options: quick_to_build)
