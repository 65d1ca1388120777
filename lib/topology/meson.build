# Not a part of libtagwire, which starts without hwloc.
hwloc = dependency('hwloc', version: '>=2.1')
locator_sources = files('locator.cpp')

topology = declare_dependency(
  link_with: static_library('topology', 'cpu_list.cpp', 'placement.cpp',
    dependencies: [base, hwloc], gnu_symbol_visibility: 'inlineshidden'),
  dependencies: [base, hwloc],
)
