executable('launched', 'launched.cpp', dependencies: mpi_dep, export_dynamic: true,
  override_options: mostly_waiting)
executable('elastic', 'elastic.c', dependencies: mpi_dep, c_args: '-D_DEFAULT_SOURCE')
