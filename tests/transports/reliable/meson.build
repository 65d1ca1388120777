executable('arrival-tests', 'arrival_test.cpp',
  dependencies: [core, gtest_main, rapidcheck], override_options: quick_to_build)
