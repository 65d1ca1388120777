base = declare_dependency(
  link_with: static_library('base',
    'base/biased_lock.cpp', 'base/buffer_history.cpp', 'base/copy.cpp', 'base/cursor.cpp',
    'base/errors.cpp', 'base/parse.cpp', 'base/settings.cpp', 'base/store_chooser.cpp',
    'base/system.cpp', 'base/node_layout.cpp', 'base/ranks.cpp',
    include_directories: all_headers, dependencies: fmt,
    gnu_symbol_visibility: 'inlineshidden'),
  include_directories: all_headers,
  dependencies: [fmt, threads],
)

subdir('bootstrap')
subdir('topology')

# The vectoriser would join loads of fields that were stored one by one just before, which stalls.
fast_path_args = ['-fno-tree-slp-vectorize'] + cpp.get_supported_arguments('-mprfchw')

# An archive of its own, since it is large and the modules have no use for it.
reductions = static_library('reductions', 'base/reductions.cpp',
  dependencies: base, gnu_symbol_visibility: 'inlineshidden')

# What is below the API, and may be in a process twice: in libtagwire and in the MPI library.
replicated_core = declare_dependency(
  link_with: static_library('core',
    'base/strided.cpp',  # Here for the flags, which allow its prefetch for writing.
    'match/index.cpp', 'match/queues.cpp',
    'protocol/credits.cpp', 'protocol/outbox.cpp', 'protocol/rails.cpp', 'protocol/receiver.cpp',
    'protocol/rendezvous_receiver.cpp', 'protocol/sender.cpp', 'protocol/sizes.cpp',
    'protocol/gpu_receiver.cpp', 'protocol/gpu_sender.cpp', 'transport/gpu/pinned_pool.cpp',
    'protocol/mapped_rows.cpp', 'protocol/remote/atomics.cpp', 'protocol/remote/region_table.cpp',
    'protocol/remote/requester.cpp', 'protocol/remote/responder.cpp',
    'protocol/remote/gpu_memory.cpp', 'protocol/remote/requester_gpu.cpp',
    'queue/address.cpp', 'queue/dispatcher.cpp', 'queue/engine.cpp', 'queue/pairing.cpp',
    'queue/peer_table.cpp', 'queue/queue_lock.cpp', 'queue/rail_manager.cpp', 'queue/route_log.cpp',
    'queue/router.cpp', 'queue/siblings.cpp', 'queue/waiter.cpp', 'queue/wildcard_failures.cpp',
    'queue/progress_thread.cpp', 'queue/watches.cpp',
    'queue/detour.cpp', 'queue/card.cpp', 'queue/stranger_table.cpp',
    'queue/interruptions.cpp', 'protocol/active_messages.cpp',
    'topology/choice.cpp', 'topology/fabrics.cpp',
    'transport/async_progress.cpp', 'transport/gpu/payload.cpp', 'transport/memcheck.cpp',
    'transport/registration/cache.cpp', 'transport/registration/watcher.cpp',
    'transport/registration/gpu_regions.cpp',
    transport_sources,
    cpp_args: fast_path_args, dependencies: base, link_with: reductions,
    gnu_symbol_visibility: 'inlineshidden'),
  dependencies: base,
)

# What a process has once: the module loader, the shared heap and the joining of a job. The MPI
# library does not link this, and calls libtagwire's.
process_wide = static_library('process-wide', 'base/module.cpp', heap_sources, joining_sources,
  cpp_args: fast_path_args + '-DTAGWIRE_LIB_TO_BIN="@0@"'.format(lib_to_prefix / get_option('bindir')),
  dependencies: base, gnu_symbol_visibility: 'inlineshidden')

# Everything below the API, which tests of the inside link directly.
core = declare_dependency(link_with: process_wide, dependencies: [replicated_core, bootstrap])

# The MPI library has these too.
api_args = fast_path_args + '-fno-semantic-interposition'
api_objects = static_library('api',
  'runtime/hang_reporter.cpp', 'runtime/job.cpp', 'runtime/launcher_line.cpp',
  'runtime/queue_dump.cpp', 'runtime/queue_impl.cpp', 'runtime/transports.cpp',
  'runtime/strangers.cpp',
  cpp_args: api_args, dependencies: base, gnu_symbol_visibility: 'inlineshidden',
  build_by_default: false,
).extract_all_objects(recursive: false)
queue_api_source = files('api/queue.cpp', 'api/region.cpp')

tagwire_library = shared_library('tagwire',
  'api/c_messages.cpp', 'api/c_regions.cpp', 'api/c_setup.cpp', queue_api_source,
  'runtime/gpu.cpp', 'runtime/malloc/attach.cpp', 'runtime/memory.cpp', 'runtime/resources.cpp',
  objects: api_objects,
  cpp_args: api_args,
  # It is never unloaded, since malloc's blocks may be in its heap.
  link_args: ['-Wl,-Bsymbolic-functions', '-Wl,-z,nodelete',
    '-Wl,--version-script=' + meson.current_source_dir() / 'api/exports.map'],
  link_depends: 'api/exports.map',
  dependencies: core,
  gnu_symbol_visibility: 'inlineshidden',
  version: meson.project_version(),
  install: true,
)
tagwire_dep = declare_dependency(link_with: tagwire_library, include_directories: public_headers)
install_subdir('../include/tagwire', install_dir: get_option('includedir'))

# Preloaded into any program, so it must not bring in a sanitizer or the C++ library.
shared_module('tagwire-malloc', 'runtime/malloc/interposer.cpp',
  include_directories: all_headers,
  dependencies: [threads, cpp.find_library('dl')],
  cpp_args: ['-fno-builtin', '-fno-exceptions', '-fno-sanitize=all'],
  link_args: ['-fno-sanitize=all', '-Wl,-z,defs', '-Wl,-z,initfirst', '-Wl,-z,now'],
  install: true,
)

if ibverbs.found()
  rdma_device_objects = static_library('rdma-device', rdma_device_sources,
    dependencies: [core, ibverbs], gnu_symbol_visibility: 'hidden',
  ).extract_all_objects(recursive: false)
endif

# Modules are loaded from the library's own directory, and only when they are wanted.
built_modules = {}
foreach name, module : modules
  complete = true
  foreach library : module['dependencies']
    complete = complete and library.found()
  endforeach
  if complete
    built = shared_module('tagwire-' + name, module['sources'],
      objects: module.get('uses_rdma_device', false) ? rdma_device_objects : [],
      dependencies: [core, module['dependencies']],
      link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,defs'],
      gnu_symbol_visibility: 'hidden',
      install: true,
    )
    built_modules += {name: built}
  endif
endforeach

shared_module('tagwire-topology', locator_sources, 'topology/resources.cpp',
  dependencies: [base, hwloc],
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,defs'],
  gnu_symbol_visibility: 'hidden',
  install: true,
)

# It needs neither CUDA's toolkit nor its driver to build.
shared_module('tagwire-cuda',
  'cuda/context.cpp', 'cuda/copy.cpp', 'cuda/driver.cpp', 'cuda/mappings.cpp',
  dependencies: base,
  link_args: ['-Wl,--exclude-libs,ALL', '-Wl,-z,defs'],
  gnu_symbol_visibility: 'hidden',
  override_options: joined,
  install: true,
)

subdir('mpi')
