executable('registration-tests', 'cache_test.cpp', 'staleness_test.cpp',
  dependencies: [core, gtest_main, dependency('libseccomp')], override_options: quick_to_build)
