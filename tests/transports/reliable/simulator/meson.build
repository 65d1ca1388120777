executable('simulator-tests',
  'cluster.cpp', 'connection_test.cpp', 'network.cpp', 'random_test.cpp', 'region_test.cpp',
  'traffic_test.cpp',
  dependencies: [core, gtest_main], override_options: quick_to_build)
