# How other builds find this one: as a Meson subproject, by pkg-config, by CMake, or as "the" MPI.
meson.override_dependency('tagwire', tagwire_dep)
meson.override_dependency('tagwire-mpi', mpi_dep)
if has_fortran
  meson.override_dependency('tagwire-mpifort', mpi_fortran_dep)
endif
meson.override_find_program('tagwire-run', tagwire_run)

places = {
  'VERSION': meson.project_version(),
  'LIB_TO_INCLUDE': lib_to_prefix / get_option('includedir'),
  'PC_TO_LIB': '..',
}
foreach file, directory : {
  'tagwire.pc': 'pkgconfig',
  'tagwire-config.cmake': 'cmake/tagwire',
  'tagwire-config-version.cmake': 'cmake/tagwire',
}
  configure_file(input: file + '.in', output: file, configuration: places,
    install_dir: get_option('libdir') / directory)
endforeach

# The usual names are in directories of their own, which a user puts before another MPI's.
foreach tool, names : {
  'mpicc': ['mpicc', 'mpicc_abi'],
  'mpicxx': ['mpicxx', 'mpic++', 'mpiCC', 'mpicxx_abi'],
  'mpifort': ['mpifort', 'mpif77', 'mpif90', 'mpif95', 'mpif08', 'mpifort_abi'],
  'run': ['mpiexec', 'mpirun'],
}
  foreach name : names
    install_symlink(name, install_dir: mpi_library_dir / 'bin',
      pointing_to: '../..' / lib_to_prefix / get_option('bindir') / 'tagwire-' + tool)
  endforeach
endforeach

# Debian's Meson asks pkg-config for Open MPI before it looks at any wrapper.
foreach name, usual_names : {
  'tagwire-mpi': ['mpi', 'mpi-c', 'mpi-cxx', 'ompi', 'ompi-c', 'ompi-cxx'],
  'tagwire-mpifort': ['mpi-fort', 'ompi-fort'],
}
  for_fortran = name == 'tagwire-mpifort'
  template = for_fortran and not has_fortran ? 'no-fortran.pc.in' : 'tagwire-mpi.pc.in'
  values = places + {'NAME': name, 'LIBRARIES': (for_fortran ? '-lmpifort_abi ' : '') + '-lmpi_abi'}
  configure_file(input: template, output: name + '.pc', configuration: values,
    install_dir: get_option('libdir') / 'pkgconfig')
  foreach usual : usual_names
    configure_file(input: template, output: usual + '.pc',
      configuration: values + {'PC_TO_LIB': '../..'}, install_dir: mpi_library_dir / 'pkgconfig')
  endforeach
endforeach

module_dir = get_option('datadir') / 'modules/modulefiles/tagwire'
module_to_prefix = '.'
foreach _ : module_dir.split('/')
  module_to_prefix = module_to_prefix / '..'
endforeach
configure_file(input: 'modulefile.in', output: meson.project_version(), install_dir: module_dir,
  configuration: {
    'VERSION': meson.project_version(),
    'MODULE_TO_PREFIX': module_to_prefix,
    'BINDIR': get_option('bindir'),
    'LIBDIR': get_option('libdir'),
  },
)

install_man('man/tagwire-bench.1', 'man/tagwire-info.1', 'man/tagwire-mpicc.1',
  'man/tagwire-mpicxx.1', 'man/tagwire-mpifort.1', 'man/tagwire-run.1')
install_data('../examples/heat.f90', '../examples/poisson.h', '../examples/resilient.c',
  '../examples/ring.c', '../examples/ring.cpp', '../examples/solver.c',
  install_dir: get_option('datadir') / 'doc/tagwire/examples')
