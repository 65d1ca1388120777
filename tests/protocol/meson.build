executable('protocol-tests', 'protocol_test.cpp', 'rails_test.cpp', 'range_lock_test.cpp',
  'rma_test.cpp', 'detour_test.cpp', 'peer_table_test.cpp', 'credits_test.cpp',
  'interruptions_test.cpp',
  dependencies: [core, gtest_main], override_options: quick_to_build)
