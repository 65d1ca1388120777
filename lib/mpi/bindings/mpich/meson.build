mpich_generator = files('../mpich_entries.py')
mpich_inputs = table + mpi_h + mpich_generator + files('constants.txt')
configure_file(input: mpich_inputs, output: 'mpich_tables.hpp', capture: true,
  command: [python, mpich_generator, 'tables', mpi_h])
mpich_entries = configure_file(input: mpich_inputs, output: 'mpich_entries.cpp', capture: true,
  command: [python, mpich_generator, 'entries'])

# With a DT_RPATH, and not a DT_RUNPATH, the loader also searches the program's own. A program from
# conda then gets its own, newer libstdc++ and libgcc_s, which this library is the first to ask for.
mpich_link_args = ['-Wl,--disable-new-dtags', '-Wl,--no-as-needed']

mpich_library = shared_library('mpi',
  'attributes.cpp', 'callbacks.cpp', 'datatypes.cpp', 'extensions.cpp', 'fortran.cpp',
  'library.cpp', 'mark.c', 'plain.cpp', '../scratch.cpp', mpich_entries,
  cpp_args: ['-fno-exceptions', '-fno-optimize-sibling-calls'],
  include_directories: all_headers,
  dependencies: mpi_dep,
  link_args: [mpich_link_args,
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  gnu_symbol_visibility: 'inlineshidden',
  override_options: joined + ['optimization=' + binding_level],
  soversion: 12,
  install: true,
  install_dir: mpi_library_dir / 'mpich',
  install_rpath: '$ORIGIN/..',
)

# Debian's name for it.
shared_library('mpich', 'debian.c', 'mark.c',
  include_directories: mpi_headers,
  link_with: mpich_library,
  link_args: '-Wl,--disable-new-dtags',
  soversion: 12,
  install: true,
  install_dir: mpi_library_dir / 'mpich',
  install_rpath: '$ORIGIN',
)
