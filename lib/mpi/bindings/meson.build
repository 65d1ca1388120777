# This directory of the build tree is what a program's -I names.
mpi_headers = include_directories('.')
mpi_build_header_dir = meson.current_build_dir()

python = [find_program('python3'), '-B']
table = files('functions.txt', 'table.py', 'c_binding.py')

# These are made when the build is configured, so that no target has to wait for them.
mpi_h = files('../../../include/mpi/mpi.h')
configure_file(input: mpi_h, output: 'mpi.h', capture: true, command: ['cat', mpi_h],
  install_dir: mpi_header_dir)
mpi_ext_h = files('../../../include/mpi/mpi-ext.h')
configure_file(input: mpi_ext_h, output: 'mpi-ext.h', capture: true, command: ['cat', mpi_ext_h],
  install_dir: mpi_header_dir)
configure_file(input: table, output: 'mpi_functions.h', capture: true,
  command: [python, files('c_binding.py')], install_dir: mpi_header_dir)

has_fortran = add_languages('fortran', native: false, required: get_option('fortran'))
if has_fortran
  fortran = meson.get_compiler('fortran')
  has_fortran = get_option('fortran').require(fortran.get_id() == 'gcc',
    error_message: 'the Fortran bindings need gfortran').allowed()
endif
if not has_fortran
  subdir_done()
endif

generators = table + mpi_h + mpi_ext_h + files('fortran_entries.py', 'fortran_modules.py')
configure_file(input: generators, output: 'mpif.h', capture: true,
  command: [python, files('fortran_modules.py'), 'header', mpi_h], install_dir: mpi_header_dir)
configure_file(output: 'mpif-ext.h', capture: true, install_dir: mpi_header_dir,
  command: ['echo', '! For programs written for Open MPI. The MPIX_ names are in mpif.h.'])
module_source = configure_file(input: generators, output: 'modules.f90', capture: true,
  command: [python, files('fortran_modules.py'), 'modules', mpi_h])
fortran_sources = files('fortran/arguments.cpp', 'fortran/callbacks.cpp', 'fortran/sections.cpp',
  'scratch.cpp')
fortran_sources += configure_file(input: generators, output: 'fortran_entries.cpp', capture: true,
  command: [python, files('fortran_entries.py')])

# Meson's own rule would leave the module files in a private directory.
fortran_modules = custom_target('fortran-modules', input: module_source,
  output: ['modules.o', 'mpi.mod', 'mpi_f08.mod', 'mpi_ext.mod', 'mpi_f08_ext.mod'],
  command: [fortran.cmd_array(), '-O2', '-fPIC', '-ffree-line-length-none', '-J', '@OUTDIR@',
    '-c', '@INPUT@', '-o', '@OUTPUT0@'],
  install: true,
  install_dir: [false, mpi_header_dir, mpi_header_dir, mpi_header_dir, mpi_header_dir],
)
# Where ISO_Fortran_binding.h is.
descriptor_dir = run_command(fortran.cmd_array(), '-print-file-name=include', check: true).stdout()
