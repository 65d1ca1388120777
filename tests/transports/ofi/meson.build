if libfabric.found()
  shared_module('strict', 'strict.cpp', dependencies: [libfabric, fmt, threads])
  executable('hardware', 'hardware.cpp',
    cpp_args: '-DOFI_MODULE="@0@"'.format(built_modules['ofi'].full_path()),
    include_directories: all_headers, dependencies: queue_harness, override_options: unoptimized)
endif
