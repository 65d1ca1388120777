executable('driver-tests', 'discovery_test.cpp', 'module_test.cpp',
  include_directories: all_headers,
  dependencies: [mpi_dep, tagwire_dep, base, gtest_main],
  override_options: unoptimized,
)
