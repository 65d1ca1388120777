executable('unit-tests', 'base_test.cpp', 'lock_test.cpp', 'match_test.cpp', 'protocol_test.cpp',
  'rails_test.cpp', 'rma_test.cpp', 'shm_test.cpp',
  dependencies: [core, gtest_main, rapidcheck], override_options: quick_to_build)

# A program of its own, since it replaces operator new.
executable('arrival-tests', 'arrival_test.cpp',
  dependencies: [core, gtest_main, rapidcheck], override_options: quick_to_build)
