executable('manager', 'manager.cpp', dependencies: tagwire_dep)
executable('ring', 'ring.cpp', dependencies: tagwire_dep)
executable('ring-c', 'ring.c', dependencies: tagwire_dep)
executable('solver', 'solver.c', dependencies: mpi_dep)
