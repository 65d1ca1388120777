executable('udp-wire-tests', 'udp_test.cpp',
  dependencies: [wire_conformance, gtest_main], override_options: quick_to_build)
