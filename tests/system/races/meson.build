executable('mpi-threads', 'mpi_threads.cpp', dependencies: [mpi_dep, threads])
