bootstrap = declare_dependency(
  link_with: static_library('bootstrap',
    'bootstrap.cpp', 'control.cpp', 'door.cpp', 'runner_client.cpp',
    dependencies: base, gnu_symbol_visibility: 'inlineshidden'),
  dependencies: base,
)
