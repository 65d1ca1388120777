collective_sources = files(
  'calls.cpp', 'data_movement.cpp', 'forms.cpp', 'intercomm.cpp', 'operations.cpp',
  'reductions.cpp', 'schedule.cpp',
)
