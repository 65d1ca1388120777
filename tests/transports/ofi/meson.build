if libfabric.found()
  shared_module('strict', 'strict.cpp', dependencies: [libfabric, fmt, threads])
endif
