transport_sources = files(
  'attendant.cpp',
  'registration/cache.cpp', 'registration/watcher.cpp',
  'reliable/connection.cpp', 'reliable/connection_sending.cpp', 'reliable/inbound.cpp',
  'reliable/outbound.cpp', 'reliable/packets.cpp', 'reliable/reliable.cpp',
  'self/self.cpp',
  'shm/copier.cpp', 'shm/doorbell.cpp', 'shm/link.cpp', 'shm/segment.cpp', 'shm/shm.cpp',
  'udp/batches.cpp', 'udp/host.cpp', 'udp/ip.cpp', 'udp/socket.cpp', 'udp/survey.cpp',
  'udp/udp.cpp',
)

transport_modules = {
  'verbs': {
    'dependency': dependency('libibverbs', required: get_option('verbs')),
    'sources': files(
      'verbs/adapters.cpp', 'verbs/address.cpp', 'verbs/device.cpp', 'verbs/events.cpp',
      'verbs/rc_greeter.cpp', 'verbs/rc_queue_pair.cpp', 'verbs/rc_station.cpp',
      'verbs/rc_switchboard.cpp', 'verbs/rc_transport.cpp',
      'verbs/port.cpp', 'verbs/survey.cpp', 'verbs/timeouts.cpp',
      'verbs/ud.cpp', 'verbs/ud_queues.cpp',
    ),
  },
  'ofi': {
    'dependency': dependency('libfabric', required: get_option('ofi'), include_type: 'system'),
    'sources': files(
      'ofi/connected_endpoints.cpp', 'ofi/connection.cpp', 'ofi/copies.cpp',
      'ofi/datagram_endpoint.cpp', 'ofi/domain.cpp', 'ofi/endpoints.cpp', 'ofi/providers.cpp',
      'ofi/station.cpp', 'ofi/transport.cpp',
    ),
  },
}
