comparison = executable('comparison',
  'collectives.cpp', 'communicators.cpp', 'datatypes.cpp', 'derived.cpp', 'errors.cpp', 'files.cpp',
  'forms.cpp', 'groups.cpp', 'main.cpp', 'matching.cpp', 'point_to_point.cpp', 'topologies.cpp',
  'two_groups.cpp', 'windows.cpp',
  dependencies: mpi_dep,
  override_options: unoptimized,
)
