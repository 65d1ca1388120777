collective_sources = files(
  'calls.cpp', 'data_movement.cpp', 'forms.cpp', 'intercomm.cpp', 'mirrors.cpp',
  'operations.cpp', 'reductions.cpp', 'schedule.cpp',
  'shared/fold.cpp', 'shared/moves.cpp', 'shared/node_team.cpp', 'shared/reducing.cpp',
  'shared/segment.cpp', 'shared/shared_plan.cpp',
)
