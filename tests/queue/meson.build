queue_harness = declare_dependency(
  link_with: static_library('queue-harness', 'harness.cpp', 'payload.cpp',
    dependencies: [tagwire_dep, gtest]),
  dependencies: [tagwire_dep, gtest, threads],
)

executable('conformance', 'transfers.cpp', 'matching.cpp', 'completion.cpp', 'random_programs.cpp',
  'regions.cpp',
  dependencies: queue_harness, override_options: quick_to_build)
executable('promises', 'large_messages.cpp', 'promises.cpp', 'by_address.cpp',
  'progress_thread.cpp',
  dependencies: queue_harness, override_options: quick_to_build)
executable('c-api', 'c_api.c', dependencies: tagwire_dep)
