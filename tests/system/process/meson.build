executable('closed-descriptors', 'closed_descriptors.cpp',
  dependencies: mpi_dep, override_options: unoptimized)
executable('long-handler', 'long_handler.cpp', dependencies: mpi_dep, override_options: unoptimized)
