# The wrappers to install. Those for the build tree are made from `wrappers` one level up.
wrapper_template = files('mpicc.sh.in')
wrappers = {
  'tagwire-mpicc': {'LANGUAGE': 'C', 'COMPILER': '${TAGWIRE_CC:-${OMPI_CC:-${MPICH_CC:-cc}}}'},
  'tagwire-mpicxx': {'LANGUAGE': 'C++',
    'COMPILER': '${TAGWIRE_CXX:-${OMPI_CXX:-${MPICH_CXX:-c++}}}'},
}

foreach name, language : wrappers
  configure_file(input: wrapper_template, output: name,
    configuration: language + {
      'INCLUDE_DIR': (bin_to_prefix / mpi_header_dir).replace('\'', '\'\\\'\''),
      'LIBRARY_DIR': (bin_to_prefix / mpi_library_dir).replace('\'', '\'\\\'\''),
      'SANITIZERS': get_option('b_sanitize'),
      'VERSION': meson.project_version(),
    },
    install_dir: get_option('bindir'),
    install_mode: 'rwxr-xr-x',
  )
endforeach

install_data('mpifort.sh', rename: 'tagwire-mpifort', install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x')
