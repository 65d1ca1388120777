// MPI-1's datatype functions, and the constants in a datatype's contents.
#include "lib/mpi/bindings/mpich/arguments.hpp"

namespace tagwire::mpi::mpich {
namespace {

/// Ends MPI_Type_get_contents. An array's order is its last integer, and before that come a
/// distributed array's distributions, block lengths and processes.
int finish_contents(int code, int type, int* integers) {
  if (code != MPI_SUCCESS) return Error::out(code);
  MPI_Count size = 0;
  MPI_Count other = 0;
  int combiner = 0;
  library.PMPI_Type_get_envelope_c(Datatype::in(type), &size, &other, &other, &other, &combiner);
  if (combiner != MPI_COMBINER_SUBARRAY && combiner != MPI_COMBINER_DARRAY) return MPI_SUCCESS;
  int* order = integers + size - 1;
  *order = Order::out(*order);
  const std::ptrdiff_t dimensions = combiner == MPI_COMBINER_DARRAY ? integers[2] : 0;
  int* dargs = order - 2 * dimensions;
  std::transform(dargs - dimensions, dargs, dargs - dimensions, Distribution::out);
  std::transform(dargs, dargs + dimensions, dargs, Darg::out);
  return MPI_SUCCESS;
}

}  // namespace

TAGWIRE_MPICH(int, MPI_Type_get_contents,
              (int type, int most_integers, int most_addresses, int most_types, int* integers,
               MPI_Aint* addresses, int* types)) {
  const int code = library.PMPI_Type_get_contents(Datatype::in(type), most_integers, most_addresses,
                                                  most_types, integers, addresses,
                                                  Array<Datatype, Intent::out>(types, most_types));
  return finish_contents(code, type, integers);
}

TAGWIRE_MPICH(int, MPI_Type_get_contents_c,
              (int type, MPI_Count most_integers, MPI_Count most_addresses, MPI_Count most_counts,
               MPI_Count most_types, int* integers, MPI_Aint* addresses, MPI_Count* counts,
               int* types)) {
  const int code = library.PMPI_Type_get_contents_c(
      Datatype::in(type), most_integers, most_addresses, most_counts, most_types, integers,
      addresses, counts, Array<Datatype, Intent::out>(types, most_types));
  return finish_contents(code, type, integers);
}

TAGWIRE_MPICH(int, MPI_Type_struct,
              (int count, const int* lengths, const MPI_Aint* at, const int* types, int* made)) {
  return Error::out(library.PMPI_Type_create_struct(count, lengths, at,
                                                    Array<Datatype, Intent::in>(types, count),
                                                    One<Datatype, Intent::out>(made)));
}

TAGWIRE_MPICH(int, MPI_Type_hindexed,
              (int count, const int* lengths, const MPI_Aint* at, int old, int* made)) {
  return Error::out(library.PMPI_Type_create_hindexed(count, lengths, at, Datatype::in(old),
                                                      One<Datatype, Intent::out>(made)));
}

TAGWIRE_MPICH(int, MPI_Type_hvector, (int count, int length, MPI_Aint stride, int old, int* made)) {
  return Error::out(library.PMPI_Type_create_hvector(count, length, stride, Datatype::in(old),
                                                     One<Datatype, Intent::out>(made)));
}

TAGWIRE_MPICH(int, MPI_Type_extent, (int type, MPI_Aint* extent)) {
  MPI_Aint lower = 0;
  return Error::out(library.PMPI_Type_get_extent(Datatype::in(type), &lower, extent));
}

TAGWIRE_MPICH(int, MPI_Type_lb, (int type, MPI_Aint* lower)) {
  MPI_Aint extent = 0;
  return Error::out(library.PMPI_Type_get_extent(Datatype::in(type), lower, &extent));
}

TAGWIRE_MPICH(int, MPI_Type_ub, (int type, MPI_Aint* upper)) {
  MPI_Aint lower = 0;
  const int code = library.PMPI_Type_get_extent(Datatype::in(type), &lower, upper);
  if (code == MPI_SUCCESS) *upper += lower;
  return Error::out(code);
}

}  // namespace tagwire::mpi::mpich
