if not ibverbs.found()
  subdir_done()
endif

shared_module('checker', 'checker.cpp', 'checker_connectx.cpp', 'checker_faults.cpp',
  dependencies: [ibverbs, fmt, threads], override_options: mostly_waiting)
executable('misuse', 'misuse.cpp', dependencies: ibverbs, override_options: mostly_waiting)
executable('scenarios', 'connections.cpp', 'costs.cpp', 'failures.cpp', 'memory.cpp', 'meters.cpp',
  'flow.cpp', 'recovery.cpp', 'regions.cpp', 'ud_failures.cpp',
  include_directories: all_headers, dependencies: queue_harness, override_options: mostly_waiting)
executable('device-tests', 'credits_test.cpp', 'device_test.cpp', 'replay_test.cpp',
  objects: [built_modules['verbs'].extract_all_objects(recursive: false), rdma_device_objects],
  dependencies: [wire_conformance, ibverbs, gtest_main], override_options: mostly_waiting)
