base = declare_dependency(
  link_with: static_library('base', 'base/system.cpp',
    include_directories: all_headers, dependencies: fmt,
    gnu_symbol_visibility: 'inlineshidden'),
  include_directories: all_headers,
  dependencies: [fmt, threads],
)

subdir('bootstrap')
subdir('topology')
