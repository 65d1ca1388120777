// What can be asked of a type.
#include <algorithm>

#include "lib/mpi/call.hpp"
#include "lib/mpi/datatypes/derived.hpp"
#include "lib/mpi/numbers.hpp"

namespace tagwire::mpi {
namespace {

template <class Count>
int type_size(Call call, MPI_Datatype datatype, Count* size) {
  const Datatype* type = nullptr;
  if (call.check_datatype(datatype, type) && call.check_pointer(size, "size"))
    *size = narrowed<Count>(type->size);
  return call.error();
}

enum class Bounds : bool { stated, of_data };

int bounds(Call call, Bounds which, MPI_Datatype datatype, MPI_Aint* lb, MPI_Aint* extent) {
  const Datatype* type = nullptr;
  if (call.check_datatype(datatype, type) && call.check_pointer(lb, "lb") &&
      call.check_pointer(extent, "extent")) {
    *lb = which == Bounds::stated ? type->lb : type->true_lb;
    *extent = which == Bounds::stated ? type->extent : type->true_extent;
  }
  return call.error();
}

/// Null, after raising an error, if the handle is invalid, or the caller is a narrow one and the
/// type is not.
const Recipe* recipe_of(Call& call, MPI_Datatype datatype, bool wide) {
  static const Recipe named;
  const Datatype* type = nullptr;
  if (!call.check_datatype(datatype, type)) return nullptr;
  const Recipe& recipe =
      type->handle == nullptr ? named : static_cast<const Derived*>(type)->recipe;
  if (wide || recipe.large_counts.empty()) return &recipe;
  call.fail(MPI_ERR_TYPE, "the datatype was made with large counts, so it needs the _c form");
  return nullptr;
}

template <class Count>
int envelope(Call call, MPI_Datatype datatype, Count* integers, Count* addresses,
             Count* large_counts, Count* datatypes, int* combiner) {
  const Recipe* recipe = recipe_of(call, datatype, sizeof(Count) > sizeof(int));
  if (recipe == nullptr) return call.error();
  for (const void* result :
       std::initializer_list<const void*>{integers, addresses, large_counts, datatypes, combiner}) {
    if (!call.check_pointer(result, "a result")) return call.error();
  }
  *integers = narrowed<Count>(recipe->integers.size());
  *addresses = narrowed<Count>(recipe->addresses.size());
  *large_counts = narrowed<Count>(recipe->large_counts.size());
  *datatypes = narrowed<Count>(recipe->types.size());
  *combiner = recipe->combiner;
  return MPI_SUCCESS;
}

template <class Item>
struct Room {
  Item* items;
  MPI_Count capacity;

  bool holds(Call& call, std::size_t needed, const char* argument) const {
    if (needed == 0) return true;
    return call.check_pointer(items, argument) &&
           (capacity >= static_cast<MPI_Count>(needed) ||
            call.reject(MPI_ERR_ARG, "{} needs room for {}", argument, needed));
  }
};

int contents(Call call, bool wide, MPI_Datatype datatype, Room<int> integers,
             Room<MPI_Aint> addresses, Room<MPI_Count> large_counts, Room<MPI_Datatype> types) {
  const Recipe* recipe = recipe_of(call, datatype, wide);
  if (recipe == nullptr) return call.error();
  if (recipe->combiner == MPI_COMBINER_NAMED)
    return call.fail(MPI_ERR_TYPE, "a predefined datatype has no contents");
  if (!integers.holds(call, recipe->integers.size(), "array_of_integers") ||
      !addresses.holds(call, recipe->addresses.size(), "array_of_addresses") ||
      !large_counts.holds(call, recipe->large_counts.size(), "array_of_large_counts") ||
      !types.holds(call, recipe->types.size(), "array_of_datatypes")) {
    return call.error();
  }
  std::ranges::copy(recipe->integers, integers.items);
  std::ranges::copy(recipe->addresses, addresses.items);
  std::ranges::copy(recipe->large_counts, large_counts.items);
  std::ranges::transform(recipe->types, types.items,
                         [](const TypeHold& it) { return hand_out(*it); });
  return MPI_SUCCESS;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_QUERIES(suffix, Count)                                       \
  TAGWIRE_MPI(MPI_Type_size##suffix)(MPI_Datatype datatype, Count * size) { \
    return type_size(Call{__func__}, datatype, size);                       \
  }                                                                         \
  TAGWIRE_MPI(MPI_Type_get_extent##suffix)                                  \
  (MPI_Datatype datatype, MPI_Aint * lb, MPI_Aint * extent) {               \
    return bounds(Call{__func__}, Bounds::stated, datatype, lb, extent);    \
  }                                                                         \
  TAGWIRE_MPI(MPI_Type_get_true_extent##suffix)                             \
  (MPI_Datatype datatype, MPI_Aint * lb, MPI_Aint * extent) {               \
    return bounds(Call{__func__}, Bounds::of_data, datatype, lb, extent);   \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_QUERIES(, int)
DEFINE_QUERIES(_c, MPI_Count)
DEFINE_QUERIES(_x, MPI_Count)

TAGWIRE_MPI(MPI_Type_get_envelope)
(MPI_Datatype datatype, int* integers, int* addresses, int* datatypes, int* combiner) {
  int none = 0;
  return envelope(Call{__func__}, datatype, integers, addresses, &none, datatypes, combiner);
}

TAGWIRE_MPI(MPI_Type_get_envelope_c)
(MPI_Datatype datatype, MPI_Count* integers, MPI_Count* addresses, MPI_Count* large_counts,
 MPI_Count* datatypes, int* combiner) {
  return envelope(Call{__func__}, datatype, integers, addresses, large_counts, datatypes, combiner);
}

TAGWIRE_MPI(MPI_Type_get_contents)
(MPI_Datatype datatype, int max_integers, int max_addresses, int max_datatypes, int* integers,
 MPI_Aint* addresses, MPI_Datatype* datatypes) {
  return contents(Call{__func__}, false, datatype, {integers, max_integers},
                  {addresses, max_addresses}, {}, {datatypes, max_datatypes});
}

TAGWIRE_MPI(MPI_Type_get_contents_c)
(MPI_Datatype datatype, MPI_Count max_integers, MPI_Count max_addresses, MPI_Count max_large_counts,
 MPI_Count max_datatypes, int* integers, MPI_Aint* addresses, MPI_Count* large_counts,
 MPI_Datatype* datatypes) {
  return contents(Call{__func__}, true, datatype, {integers, max_integers},
                  {addresses, max_addresses}, {large_counts, max_large_counts},
                  {datatypes, max_datatypes});
}

TAGWIRE_MPI(MPI_Type_match_size)(int typeclass, int size, MPI_Datatype* datatype) {
  Call call{__func__};
  if (!call.check_pointer(datatype, "datatype")) return call.error();
  constexpr std::array families{Family::fortran_integer, Family::floating, Family::complex};
  const auto family = static_cast<std::size_t>(typeclass) - MPI_TYPECLASS_INTEGER;
  for (const Datatype& type :
       std::span{predefined_datatypes}.subspan(bits_of(MPI_LOGICAL1) - first_datatype_bits)) {
    if (family >= families.size() || type.family != families[family] || type.extent != size)
      continue;
    *datatype = handle_of(type);
    return MPI_SUCCESS;
  }
  return call.fail(MPI_ERR_ARG, "no type of class {} has size {}", typeclass, size);
}

// The standard lets a library have no pairs but the named ones.
TAGWIRE_MPI(MPI_Type_get_value_index)(MPI_Datatype value, MPI_Datatype index, MPI_Datatype* pair) {
  Call call{__func__};
  if (const Datatype* type = nullptr;
      !call.check_datatype(value, type) || !call.check_datatype(index, type))
    return call.error();
  const MPI_Datatype named[][3] = {
      {MPI_FLOAT, MPI_INT, MPI_FLOAT_INT},
      {MPI_DOUBLE, MPI_INT, MPI_DOUBLE_INT},
      {MPI_LONG, MPI_INT, MPI_LONG_INT},
      {MPI_INT, MPI_INT, MPI_2INT},
      {MPI_SHORT, MPI_INT, MPI_SHORT_INT},
      {MPI_LONG_DOUBLE, MPI_INT, MPI_LONG_DOUBLE_INT},
      {MPI_REAL, MPI_REAL, MPI_2REAL},
      {MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION, MPI_2DOUBLE_PRECISION},
      {MPI_INTEGER, MPI_INTEGER, MPI_2INTEGER},
  };
  for (const auto& [its_value, its_index, both] : named) {
    if (its_value == value && its_index == index) return call.give(pair, both, "pair_type");
  }
  return call.give(pair, MPI_DATATYPE_NULL, "pair_type");
}

TAGWIRE_MPI(MPI_Get_address)(const void* location, MPI_Aint* address) {
  Call call{__func__};
  if (call.check_pointer(address, "address")) *address = reinterpret_cast<MPI_Aint>(location);
  return call.error();
}

TAGWIRE_MPI_RETURNING(MPI_Aint, MPI_Aint_add)(MPI_Aint base, MPI_Aint disp) { return base + disp; }
TAGWIRE_MPI_RETURNING(MPI_Aint, MPI_Aint_diff)(MPI_Aint one, MPI_Aint other) { return one - other; }

}  // namespace tagwire::mpi
