executable('launched', 'launched.cpp', dependencies: mpi_dep, override_options: quick_to_build)
