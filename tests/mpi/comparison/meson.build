executable('comparison',
  'collectives.cpp', 'communicators.cpp', 'datatypes.cpp', 'errors.cpp', 'main.cpp',
  'matching.cpp', 'point_to_point.cpp',
  dependencies: mpi_dep,
  override_options: ['optimization=1'],
)
