executable('base-tests', 'base_test.cpp', 'copy_test.cpp', 'lock_test.cpp', 'strided_test.cpp',
  'ranks_test.cpp',
  dependencies: [core, gtest_main, rapidcheck], override_options: quick_to_build)
