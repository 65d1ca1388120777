executable('launched', 'launched.cpp', dependencies: mpi_dep, export_dynamic: true,
  override_options: quick_to_build)
