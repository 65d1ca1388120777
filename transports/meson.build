transport_sources = files(
  'reliable/connection.cpp', 'reliable/inbound.cpp', 'reliable/life_cycle.cpp',
  'reliable/outbound.cpp', 'reliable/packets.cpp', 'reliable/reliable.cpp',
  'self/self.cpp',
  'shm/copier.cpp', 'shm/doorbell.cpp', 'shm/exit_watch.cpp', 'shm/heap_view.cpp',
  'shm/huge_pages.cpp', 'shm/kernel_copy.cpp', 'shm/link.cpp', 'shm/method_chooser.cpp',
  'shm/peer_memory.cpp', 'shm/segment.cpp', 'shm/segment_file.cpp', 'shm/shm.cpp',
  'udp/batches.cpp', 'udp/host.cpp', 'udp/ip.cpp', 'udp/socket.cpp', 'udp/survey.cpp',
  'udp/udp.cpp',
)
heap_sources = files('shm/heap.cpp', 'shm/heap_file.cpp', 'shm/heap_fork.cpp',
  'shm/private_blocks.cpp')

if not cpp.has_header('valgrind/memcheck.h')
  warning('Without valgrind\'s headers, memcheck will report errors in correct programs')
endif

ibverbs = dependency('libibverbs', required: get_option('verbs'))
libfabric = dependency('libfabric', required: get_option('ofi'), include_type: 'system')
mlx5_wanted = get_option('mlx5').require(host_machine.cpu_family() in ['x86_64', 'aarch64'])
libmlx5 = dependency('libmlx5', required: mlx5_wanted)
libmnl = dependency('libmnl', required: mlx5_wanted)

rdma_device_sources = files(
  'verbs/adapters.cpp', 'verbs/address.cpp', 'verbs/completion_queue.cpp', 'verbs/device.cpp',
  'verbs/events.cpp', 'verbs/port.cpp', 'verbs/survey.cpp',
)

modules = {
  'verbs': {
    'dependencies': [ibverbs],
    'uses_rdma_device': true,
    'sources': files(
      'verbs/rc_cm_queue_pair.cpp', 'verbs/rc_connection_manager.cpp', 'verbs/rc_queue_pair.cpp',
      'verbs/rc_life_cycle.cpp', 'verbs/rc_receives.cpp',
      'verbs/rc_resources.cpp', 'verbs/rc_transport.cpp', 'verbs/timeouts.cpp', 'verbs/ud.cpp',
      'verbs/ud_queue_pair.cpp', 'verbs/ud_queues.cpp',
    ),
  },
  'mlx5': {
    'dependencies': [ibverbs, libmlx5, libmnl],
    'uses_rdma_device': true,
    'sources': files(
      'mlx5/drops.cpp', 'mlx5/mlx5.cpp', 'mlx5/neighbours.cpp', 'mlx5/netlink.cpp',
      'mlx5/ports.cpp', 'mlx5/queues.cpp', 'mlx5/rings.cpp',
    ),
  },
  'ofi': {
    'dependencies': [libfabric],
    'sources': files(
      'ofi/connected_endpoints.cpp', 'ofi/connection.cpp', 'ofi/datagram_endpoint.cpp',
      'ofi/domain.cpp', 'ofi/endpoints.cpp', 'ofi/providers.cpp', 'ofi/resources.cpp',
      'ofi/rma_queue.cpp', 'ofi/transport.cpp',
    ),
  },
}
