# This directory of the build tree is what a program's -I names.
mpi_headers = include_directories('.')
mpi_build_header_dir = meson.current_build_dir()

python = [find_program('python3'), '-B']
table = files('functions.txt', 'table.py', 'c_binding.py')

# These are made when the build is configured, so that no target has to wait for them.
mpi_h = files('../../../include/mpi/mpi.h')
configure_file(input: mpi_h, output: 'mpi.h', capture: true, command: ['cat', mpi_h],
  install_dir: mpi_header_dir)
configure_file(input: table, output: 'mpi_functions.h', capture: true,
  command: [python, files('c_binding.py')], install_dir: mpi_header_dir)
configure_file(input: table, output: 'mpi_unsupported.h', capture: true,
  command: [python, files('c_binding.py'), 'unsupported'])
