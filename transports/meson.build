transport_sources = files(
  'self/self.cpp',
  'shm/copier.cpp', 'shm/doorbell.cpp', 'shm/link.cpp', 'shm/segment.cpp', 'shm/shm.cpp',
)
