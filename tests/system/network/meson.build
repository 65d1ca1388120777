executable('scenarios', 'scenarios.cpp', 'strays.cpp',
  dependencies: [queue_harness, core], override_options: quick_to_build)
