# Only builds the test programs: pytest runs them (see conftest.py).
gtest = dependency('gtest', include_type: 'system')
gtest_main = dependency('gtest', main: true, include_type: 'system')
rapidcheck = cpp.find_library('rapidcheck', has_headers: 'rapidcheck.h')

subdir('mpi/collectives')
subdir('queue')
subdir('runner')
subdir('simulator')
subdir('unit')
subdir('fuzz')
subdir('benchmarks')
subdir('mpi')
