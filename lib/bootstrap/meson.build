joining_sources = files('bootstrap.cpp', 'own_runner.cpp', 'pmix_claim.cpp', 'runner_client.cpp')

# What ranks and the runner have in common.
bootstrap = declare_dependency(
  link_with: static_library('bootstrap',
    'agent_socket.cpp', 'ancestry.cpp', 'control.cpp', 'report.cpp', 'spawn_request.cpp',
    'value_table.cpp',
    dependencies: base, gnu_symbol_visibility: 'inlineshidden'),
  dependencies: base,
)

modules += {
  'pmix': {
    'dependencies': [dependency('pmix', required: get_option('pmix'), include_type: 'system')],
    'sources': files('pmix.cpp'),
  },
}
