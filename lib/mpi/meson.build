# Directories of their own, so that they never shadow another library's mpi.h or libmpi_abi.
mpi_library_dir = get_option('libdir') / 'tagwire'
mpi_header_dir = get_option('includedir') / 'tagwire' / 'mpi'

subdir('bindings')
subdir('collectives')
subdir('files')

# A report of a hang finds the name of the MPI call on the stack.
mpi_args = fast_path_args + ['-fno-optimize-sibling-calls',
  '-DPROJECT_VERSION="@0@"'.format(meson.project_version())]

# Link-time optimisation joins the path of a small message, from the MPI call down to the transport.
# For the other files it would only slow the build.
link_time = []
one_partition = []
if get_option('optimization') in ['2', '3'] and get_option('b_sanitize') == 'none'
  link_time = ['-flto']
  # The unit is small, so GCC's usual limit on its growth stops inlining in the middle of a path.
  link_time += cpp.get_id() == 'gcc' ? ['--param=inline-unit-growth=80'] : []
  one_partition = cpp.get_id() == 'gcc' ? ['-flto-partition=none'] : []
endif
small_message_path = static_library('small-message-path',
  'p2p/completion.cpp', 'p2p/point_to_point.cpp', 'windows/plain_access.cpp', queue_api_source,
  '../api/fault_access.cpp',
  cpp_args: mpi_args + link_time + '-fno-semantic-interposition',
  include_directories: mpi_headers,
  dependencies: base,
  gnu_symbol_visibility: 'inlineshidden',
  build_by_default: false,
).extract_all_objects(recursive: false)

mpi_core = declare_dependency(dependencies: [replicated_core, tagwire_dep],
  link_args: link_time + one_partition)

mpi_library = shared_library('mpi_abi',
  'call.cpp', 'binding_support.cpp',
  'communicators/attributes.cpp', 'communicators/cartesian.cpp', 'communicators/comm_creation.cpp',
  'communicators/communicator.cpp', 'communicators/graphs.cpp', 'communicators/group.cpp',
  'communicators/hardware.cpp', 'communicators/intercomm.cpp', 'communicators/delegation.cpp',
  'communicators/meeting.cpp', 'communicators/other_jobs.cpp',
  'datatypes/arrays.cpp', 'datatypes/commit.cpp', 'datatypes/constructors.cpp',
  'datatypes/datatype.cpp', 'datatypes/derived.cpp', 'datatypes/external.cpp',
  'datatypes/fortran_kinds.cpp',
  'datatypes/packing.cpp', 'datatypes/predefined_datatypes.cpp', 'datatypes/queries.cpp',
  'environment/conversions.cpp', 'environment/environment.cpp', 'environment/error_class.cpp',
  'environment/error_handler.cpp', 'environment/fortran_abi.cpp', 'environment/info.cpp',
  'environment/memory_kinds.cpp', 'environment/session.cpp',
  'faults/agreement.cpp', 'faults/letter.cpp', 'faults/recovery.cpp', 'faults/ulfm.cpp',
  'faults/ulfm_program.cpp',
  'p2p/attached_buffer.cpp', 'p2p/generalized.cpp', 'p2p/partitioned.cpp', 'p2p/probe.cpp',
  'p2p/request_state.cpp', 'p2p/sendrecv.cpp', 'p2p/status.cpp',
  'processes/connecting.cpp', 'processes/names.cpp', 'processes/port.cpp',
  'processes/port_name.cpp', 'processes/spawning.cpp', 'processes/stream.cpp', '../runtime/tcp.cpp',
  'tool_interface/control_variables.cpp', 'tool_interface/performance_variables.cpp',
  'tool_interface/tool.cpp',
  'windows/access.cpp', 'windows/creation.cpp', 'windows/epochs.cpp', 'windows/window.cpp',
  'windows/window_lock.cpp',
  collective_sources, file_sources, '../api/node_access.cpp', '../runtime/shared_region.cpp',
  'datatypes/any_memory.cpp',
  objects: [small_message_path, api_objects],
  cpp_args: mpi_args,
  include_directories: mpi_headers,
  dependencies: mpi_core,
  gnu_symbol_visibility: 'inlineshidden',
  # Its own calls of PMPI_ functions must not end in libmpi.so.12, which has the same names.
  link_args: ['-Wl,-Bsymbolic-functions',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  link_depends: 'exports.map',
  soversion: 1,
  install: true,
  install_dir: mpi_library_dir,
  install_rpath: '$ORIGIN/..',
)

mpi_dep = declare_dependency(link_with: mpi_library, include_directories: mpi_headers)

# More would only slow the build of so many small functions.
binding_level = get_option('optimization') == '3' ? '2' : get_option('optimization')
binding_level = get_option('b_sanitize') == 'none' ? binding_level : '0'

subdir('bindings/mpich')

if has_fortran
  mpi_fortran_library = shared_library('mpifort_abi', fortran_sources, fortran_modules[0],
    cpp_args: ['-fno-exceptions', '-idirafter', descriptor_dir.strip()],
    include_directories: all_headers,
    dependencies: mpi_dep,
    gnu_symbol_visibility: 'inlineshidden',
    override_options: joined + ['optimization=' + binding_level],
    soversion: 1,
    install: true,
    install_dir: mpi_library_dir,
    install_rpath: '$ORIGIN',
  )
  mpi_fortran_dep = declare_dependency(link_with: mpi_fortran_library, dependencies: mpi_dep)
endif
