collective_sources = files(
  'calls.cpp', 'data_movement.cpp', 'forms.cpp', 'operations.cpp', 'reductions.cpp', 'schedule.cpp',
)
