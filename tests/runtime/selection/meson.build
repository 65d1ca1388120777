executable('selection-tests', 'selection_test.cpp', locator_sources,
  dependencies: [core, hwloc, gtest_main], override_options: mostly_waiting)
