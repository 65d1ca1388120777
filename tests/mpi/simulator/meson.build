# These two are where the time goes.
network_model = static_library('network-model', 'textbook.cpp', 'timing.cpp',
  dependencies: base, override_options: quick_to_build)

# The library's objects, without the queue. In the library these two are joined with that.
calls_apart = files('../../../lib/mpi/p2p/completion.cpp', '../../../lib/mpi/p2p/point_to_point.cpp')
simulated_mpi = declare_dependency(
  link_whole: static_library('simulated-mpi', calls_apart,
    'cluster.cpp', 'fiber.cpp', 'heap.cpp', 'planner.cpp', 'queue.cpp',
    '../../transports/reliable/simulator/network.cpp', '../../../lib/runtime/launcher_line.cpp',
    objects: mpi_library.extract_all_objects(recursive: false),
    include_directories: mpi_headers, dependencies: base, override_options: unoptimized),
  link_with: network_model,
  include_directories: mpi_headers,
  dependencies: [replicated_core, tagwire_dep],
)

executable('simulate', 'simulate.cpp', dependencies: simulated_mpi, override_options: unoptimized)
executable('simulator-tests', 'cluster_test.cpp', 'collectives_test.cpp', 'timing_test.cpp',
  'faults_test.cpp',
  'communicators_test.cpp',
  dependencies: [simulated_mpi, gtest_main], override_options: unoptimized)
