# The wrappers to install. Those for the build tree are made from `wrappers` one level up.
wrapper_template = files('mpicc.sh.in')
no_fortran = files('no_fortran.sh.in')
wrappers = {
  'tagwire-mpicc': {'LANGUAGE': 'C', 'LIBRARIES': 'mpi_abi',
    'COMPILER': '${TAGWIRE_CC:-${OMPI_CC:-${MPICH_CC:-cc}}}'},
  'tagwire-mpicxx': {'LANGUAGE': 'C++', 'LIBRARIES': 'mpi_abi',
    'COMPILER': '${TAGWIRE_CXX:-${OMPI_CXX:-${MPICH_CXX:-c++}}}'},
}
if has_fortran
  # A module file is only good for the compiler that wrote it.
  wrappers += {'tagwire-mpifort': {'LANGUAGE': 'Fortran', 'LIBRARIES': 'mpifort_abi mpi_abi',
    'COMPILER': '${TAGWIRE_FC:-${OMPI_FC:-${MPICH_FC:-' + ' '.join(fortran.cmd_array()) + '}}}'}}
else
  wrappers += {'tagwire-mpifort': {}}
endif

foreach name, language : wrappers
  configure_file(input: language == {} ? no_fortran : wrapper_template, output: name,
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
