mpi_headers = include_directories('../../include/mpi')
# Directories of their own, so that they never shadow another library's mpi.h or libmpi_abi.
mpi_library_dir = get_option('libdir') / 'tagwire'
mpi_header_dir = get_option('includedir') / 'tagwire' / 'mpi'
install_headers('../../include/mpi/mpi.h', '../../include/mpi/mpi_functions.h',
  '../../include/mpi/mpi_unsupported.h', install_dir: mpi_header_dir)

subdir('collectives')

mpi_library = shared_library('mpi_abi',
  'attached_buffer.cpp', 'attributes.cpp', 'call.cpp', 'cartesian.cpp', 'comm_creation.cpp',
  'communicator.cpp', 'completion.cpp', 'conversions.cpp', 'datatype.cpp', 'environment.cpp',
  'error_class.cpp', 'error_handler.cpp', 'exchange.cpp', 'generalized.cpp', 'graphs.cpp',
  'group.cpp', 'hardware.cpp',
  'info.cpp', 'intercomm.cpp', 'partitioned.cpp', 'pending.cpp', 'point_to_point.cpp',
  'predefined_datatypes.cpp', 'probe.cpp', 'session.cpp', 'status.cpp', 'unsupported.cpp',
  'types/arrays.cpp', 'types/constructors.cpp', 'types/derived.cpp', 'types/external.cpp',
  'types/life.cpp', 'types/packing.cpp', 'types/queries.cpp',
  collective_sources,
  # A report of a hang finds the name of the MPI call on the stack.
  cpp_args: fast_path_args + ['-fno-optimize-sibling-calls',
    '-DPROJECT_VERSION="@0@"'.format(meson.project_version())],
  include_directories: mpi_headers,
  dependencies: [base, tagwire_dep],
  gnu_symbol_visibility: 'inlineshidden',
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  soversion: 1,
  install: true,
  install_dir: mpi_library_dir,
  install_rpath: '$ORIGIN/..',
)

mpi_dep = declare_dependency(link_with: mpi_library, include_directories: mpi_headers)
