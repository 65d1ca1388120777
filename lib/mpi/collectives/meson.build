collective_sources = files(
  'allgather.cpp', 'alltoall.cpp', 'bcast.cpp', 'calls.cpp', 'cost_model.cpp', 'forms.cpp',
  'gather.cpp', 'halving.cpp', 'intercomm.cpp', 'mirrors.cpp', 'operations.cpp', 'reductions.cpp',
  'scan.cpp', 'schedule.cpp',
  'shared/fold.cpp', 'shared/moves.cpp', 'shared/node_team.cpp', 'shared/reducing.cpp',
  'shared/segment.cpp', 'shared/shared_plan.cpp',
)
