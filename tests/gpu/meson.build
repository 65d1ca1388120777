subdir('model')
subdir('driver')
subdir('mpi')
subdir('queue')
subdir('remote')

twin_wrappers = configure_file(input: table, output: 'twin_wrappers.c', capture: true,
  command: [python, files('twins.py')])
# Optimized, since the twins are compared around every call.
executable('comparison-on-gpu', 'twins.cpp', twin_wrappers,
  objects: comparison.extract_all_objects(recursive: false),
  c_args: '-O0',
  dependencies: mpi_dep,
  override_options: quick_to_build,
)
