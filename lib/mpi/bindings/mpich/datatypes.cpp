// Datatypes with MPI-1's bounds and functions, and the constants in a datatype's contents.
#include <optional>
#include <vector>

#include "lib/mpi/bindings/mpich/arguments.hpp"

namespace tagwire::mpi::mpich {
namespace {

/// MPI_LB and MPI_UB.
constexpr int lower_bound = 0x4c000010;
constexpr int upper_bound = 0x4c000011;

bool is_bound(int type) { return type == lower_bound || type == upper_bound; }

/// A struct with bounds among its types is the struct without them, resized.
template <class Create, class Count, class Bytes>
int create_struct(Create* create, Count count, const Count* lengths, const Bytes* displacements,
                  const int* types, int* made) {
  One<Datatype, Intent::out> result{made};
  if (count < 0 || lengths == nullptr || displacements == nullptr || types == nullptr ||
      std::none_of(types, types + count, is_bound)) {
    return Error::out(
        create(count, lengths, displacements, Array<Datatype, Intent::in>(types, count), result));
  }
  std::vector<Count> own_lengths(lengths, lengths + count);
  std::vector<MPI_Datatype> own_types;
  std::optional<MPI_Aint> lower;
  std::optional<MPI_Aint> upper;
  for (Count i = 0; i < count; ++i) {
    const MPI_Aint at = displacements[i];
    if (types[i] == lower_bound && lengths[i] > 0) lower = std::min(lower.value_or(at), at);
    if (types[i] == upper_bound && lengths[i] > 0) upper = std::max(upper.value_or(at), at);
    if (is_bound(types[i])) own_lengths[i] = std::min<Count>(lengths[i], 0);
    own_types.push_back(is_bound(types[i]) ? MPI_BYTE : Datatype::in(types[i]));
  }
  MPI_Datatype plain = MPI_DATATYPE_NULL;
  int code = create(count, own_lengths.data(), displacements, own_types.data(), &plain);
  if (code != MPI_SUCCESS) return Error::out(code);
  MPI_Aint start = 0;
  MPI_Aint extent = 0;
  library.PMPI_Type_get_extent(plain, &start, &extent);
  extent = upper.value_or(start + extent) - lower.value_or(start);
  code = library.PMPI_Type_create_resized(plain, lower.value_or(start), extent, result);
  library.PMPI_Type_free(&plain);
  return Error::out(code);
}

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

TAGWIRE_MPICH(int, MPI_Type_create_struct,
              (int count, const int* lengths, const MPI_Aint* at, const int* types, int* made)) {
  return create_struct(library.PMPI_Type_create_struct, count, lengths, at, types, made);
}

TAGWIRE_MPICH(int, MPI_Type_create_struct_c,
              (MPI_Count count, const MPI_Count* lengths, const MPI_Count* at, const int* types,
               int* made)) {
  return create_struct(library.PMPI_Type_create_struct_c, count, lengths, at, types, made);
}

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
  return create_struct(library.PMPI_Type_create_struct, count, lengths, at, types, made);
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
