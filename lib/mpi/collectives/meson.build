collective_sources = files(
  'blocking.cpp', 'data_movement.cpp', 'operations.cpp', 'reductions.cpp', 'schedule.cpp',
)
