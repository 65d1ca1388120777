bootstrap = declare_dependency(
  link_with: static_library('bootstrap',
    'agent_socket.cpp', 'ancestry.cpp', 'bootstrap.cpp', 'control.cpp', 'pmix_claim.cpp',
    'report.cpp', 'runner_client.cpp',
    dependencies: base, gnu_symbol_visibility: 'inlineshidden'),
  dependencies: base,
)

modules += {
  'pmix': {
    'dependencies': [dependency('pmix', required: get_option('pmix'), include_type: 'system')],
    'sources': files('pmix.cpp'),
  },
}
