collective_sources = files(
  'across.cpp', 'calls.cpp', 'data_movement.cpp', 'forms.cpp', 'operations.cpp', 'reductions.cpp',
  'schedule.cpp',
)
