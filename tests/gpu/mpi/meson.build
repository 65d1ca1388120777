executable('buffers-test', 'buffers_test.cpp', dependencies: [mpi_dep, gtest],
  override_options: unoptimized)
