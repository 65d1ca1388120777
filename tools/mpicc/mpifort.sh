#!/bin/sh
# Holds the Fortran wrappers' names, so that a build does not go on with another MPI's wrapper.
case $* in
  # Without an answer CMake takes another MPI from pkg-config. With one it finds that ours fails.
  -showme:compile | -showme:link) exec "$(dirname "$(readlink -f "$0")")/tagwire-mpicc" "$1" ;;
esac
echo "${0##*/}: tagwire has no Fortran bindings. To use another MPI's, take tagwire out of PATH." >&2
exit 1
