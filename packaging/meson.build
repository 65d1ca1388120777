# How other builds find this one: as a Meson subproject, by pkg-config, by CMake, or as "the" MPI.
meson.override_dependency('tagwire', tagwire_dep)
meson.override_dependency('tagwire-mpi', mpi_dep)
meson.override_find_program('tagwire-run', tagwire_run)

lib_to_prefix = '.'
foreach _ : get_option('libdir').split('/')
  lib_to_prefix = lib_to_prefix / '..'
endforeach
places = {
  'VERSION': meson.project_version(),
  'LIB_TO_INCLUDE': lib_to_prefix / get_option('includedir'),
}
foreach file, directory : {
  'tagwire.pc': 'pkgconfig',
  'tagwire-mpi.pc': 'pkgconfig',
  'tagwire-config.cmake': 'cmake/tagwire',
  'tagwire-config-version.cmake': 'cmake/tagwire',
}
  configure_file(input: file + '.in', output: file, configuration: places,
    install_dir: get_option('libdir') / directory)
endforeach

foreach name, tool : {'mpicc': 'mpicc', 'mpicxx': 'mpicxx', 'mpiexec': 'run', 'mpirun': 'run'}
  install_symlink(name, install_dir: mpi_library_dir / 'bin',
    pointing_to: '../..' / lib_to_prefix / get_option('bindir') / 'tagwire-' + tool)
endforeach

install_man('man/tagwire-bench.1', 'man/tagwire-info.1', 'man/tagwire-mpicc.1',
  'man/tagwire-mpicxx.1', 'man/tagwire-run.1')
install_data('../examples/poisson.h', '../examples/ring.c', '../examples/ring.cpp',
  '../examples/solver.c', install_dir: get_option('datadir') / 'doc/tagwire/examples')
