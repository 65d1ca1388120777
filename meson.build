project('tagwire', 'c', 'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: [
    'buildtype=release', 'c_std=c11', 'cpp_std=c++20', 'warning_level=2', 'b_ndebug=if-release',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wshadow', '-fno-plt', '-D_GNU_SOURCE', language: ['c', 'cpp'])

fmt = dependency('fmt')
threads = dependency('threads')

# Internal headers are named from the top: "lib/base/system.hpp".
public_headers = include_directories('include')
all_headers = include_directories('.', 'include')

# The installed tree can be moved, since its parts find each other by relative paths.
bin_to_prefix = '.'
foreach _ : get_option('bindir').split('/')
  bin_to_prefix = bin_to_prefix / '..'
endforeach
lib_to_prefix = '.'
foreach _ : get_option('libdir').split('/')
  lib_to_prefix = lib_to_prefix / '..'
endforeach
tools_rpath = '$ORIGIN' / bin_to_prefix / get_option('libdir')

# For programs whose speed does not matter. Joined sources are spared parsing the same headers again.
joined = ['unity=on', 'unity_size=15']
quick_to_build = joined + 'optimization=1'
unoptimized = joined + 'optimization=0'
# For programs that mostly wait. Optimizing code with sanitizers takes longer than it would save.
mostly_waiting = get_option('b_sanitize') == 'none' ? quick_to_build : unoptimized

subdir('transports')
subdir('lib')
subdir('tools')
subdir('benchmarks')
subdir('examples')
subdir('packaging')

if get_option('tests')
  subdir('tests')
endif
