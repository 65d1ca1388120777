// The types of Fortran's SELECTED_INT_KIND and SELECTED_REAL_KIND, as gfortran chooses them.
#include <cfloat>
#include <map>

#include "lib/mpi/call.hpp"
#include "lib/mpi/datatypes/derived.hpp"

namespace tagwire::mpi {
namespace {

/// Such a type is predefined, and so has a name and lasts. But it has no constant for a handle and
/// must remember its arguments, so it is kept among the derived types.
int give_kind(Call& call, MPI_Datatype equal, int combiner, const std::vector<int>& arguments,
              MPI_Datatype* newtype) {
  static auto& made = *new std::map<std::pair<int, std::vector<int>>, MPI_Datatype>;
  if (!call.check_pointer(newtype, "newtype")) return call.error();
  const Guard guard;
  MPI_Datatype& handle = made[{combiner, arguments}];
  if (handle == nullptr) {
    Recipe recipe{combiner, arguments};
    const auto entry = derived_types.add(guard);
    static_cast<Datatype&>(entry.object) = *find_predefined(equal);
    entry.object.recipe = std::move(recipe);
    entry.object.handle = handle = entry.handle;
  }
  *newtype = handle;
  return MPI_SUCCESS;
}

int give_floating_kind(Call call, int combiner, int p, int r, MPI_Datatype* newtype) {
  const struct {
    int precision;
    int range;
    MPI_Datatype real;
    MPI_Datatype complex;
  } kinds[] = {{6, 37, MPI_REAL4, MPI_COMPLEX8},
               {15, 307, MPI_REAL8, MPI_COMPLEX16},
               {LDBL_DIG, -LDBL_MIN_10_EXP, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX},
               {33, 4931, MPI_REAL16, MPI_COMPLEX32}};
  if (p == MPI_UNDEFINED && r == MPI_UNDEFINED)
    return call.fail(MPI_ERR_ARG, "the precision and the range are both MPI_UNDEFINED");
  static_assert(MPI_UNDEFINED < 0, "so that every kind satisfies it");
  for (const auto& kind : kinds) {
    if (p > kind.precision || r > kind.range) continue;
    return give_kind(call, combiner == MPI_COMBINER_F90_REAL ? kind.real : kind.complex, combiner,
                     {p, r}, newtype);
  }
  return p > 33 ? call.fail(MPI_ERR_ARG, "no kind has precision {}; the most is 33", p)
                : call.fail(MPI_ERR_ARG, "no kind has range {}; the most is 4931", r);
}

}  // namespace

TAGWIRE_MPI(MPI_Type_create_f90_real)(int p, int r, MPI_Datatype* newtype) {
  return give_floating_kind(Call{__func__}, MPI_COMBINER_F90_REAL, p, r, newtype);
}

TAGWIRE_MPI(MPI_Type_create_f90_complex)(int p, int r, MPI_Datatype* newtype) {
  return give_floating_kind(Call{__func__}, MPI_COMBINER_F90_COMPLEX, p, r, newtype);
}

TAGWIRE_MPI(MPI_Type_create_f90_integer)(int r, MPI_Datatype* newtype) {
  Call call{__func__};
  const std::pair<int, MPI_Datatype> kinds[] = {{2, MPI_INTEGER1},
                                                {4, MPI_INTEGER2},
                                                {9, MPI_INTEGER4},
                                                {18, MPI_INTEGER8},
                                                {38, MPI_INTEGER16}};
  for (const auto& [range, type] : kinds) {
    if (r <= range) return give_kind(call, type, MPI_COMBINER_F90_INTEGER, {r}, newtype);
  }
  return call.fail(MPI_ERR_ARG, "no kind has range {}; the most is 38", r);
}

}  // namespace tagwire::mpi
