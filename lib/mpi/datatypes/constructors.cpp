// The type constructors, but for those of arrays.
#include "lib/mpi/datatypes/construction.hpp"

namespace tagwire::mpi {
namespace {

enum class Unit : bool { elements, bytes };

int contiguous(Construction it, MPI_Count count, MPI_Datatype old, MPI_Datatype* newtype) {
  if (!it.note_length(count, "count") || !it.note_type(old)) return it.call.error();
  return it.finish(
      newtype, [&] { return TypeBuilder{}.add(0, count, it.type().extent, it.type()).finish(); });
}

int vector(Construction it, Unit unit, MPI_Count count, MPI_Count length, MPI_Count stride,
           MPI_Datatype old, MPI_Datatype* newtype) {
  if (!it.note_length(count, "count") || !it.note_length(length, "blocklength", MPI_ERR_ARG) ||
      !it.note_type(old)) {
    return it.call.error();
  }
  unit == Unit::bytes ? it.note_address(stride) : it.note_count(stride);
  return it.finish(newtype, [&] {
    // Without two blocks that hold something, the stride may be anything.
    const std::ptrdiff_t bytes =
        count < 2 || length == 0 ? 0 : product(stride, unit == Unit::bytes ? 1 : it.type().extent);
    return TypeBuilder{}.add_blocks(count, bytes, length, it.type()).finish();
  });
}

/// The lengths or the types of a listed type's blocks.
template <class Array>
struct OneOrEach {
  Array items;
  bool each;
};

/// The indexed types, and structs.
int listed(Construction it, Unit unit, MPI_Count count, OneOrEach<Numbers> lengths,
           Numbers displacements, OneOrEach<const MPI_Datatype*> types, MPI_Datatype* newtype) {
  if (!it.note_length(count, "count") ||
      !it.check_array(lengths.items.pointer(), count, "array_of_blocklengths") ||
      !it.check_array(displacements.pointer(), count, "array_of_displacements") ||
      !it.check_array(types.items, count, "array_of_types")) {
    return it.call.error();
  }
  for (MPI_Count i = 0; i < (lengths.each ? count : 1); ++i) {
    if (!it.note_length(lengths.items[i], "blocklength", MPI_ERR_ARG)) return it.call.error();
  }
  for (MPI_Count i = 0; i < (types.each ? count : 1); ++i) {
    if (!it.note_type(types.items[i])) return it.call.error();
  }
  return it.finish(newtype, [&] {
    TypeBuilder builder;
    for (MPI_Count i = 0; i < count; ++i) {
      const Datatype& type = it.type(types.each ? i : 0);
      unit == Unit::bytes ? it.note_address(displacements[i]) : it.note_count(displacements[i]);
      const MPI_Count length = lengths.items[lengths.each ? i : 0];
      if (length == 0) continue;  // Its displacement may be anything.
      builder.add(product(displacements[i], unit == Unit::bytes ? 1 : type.extent), length,
                  type.extent, type);
    }
    return (types.each ? builder.pad() : builder).finish();
  });
}

int resized(Construction it, MPI_Datatype old, MPI_Count lb, MPI_Count extent,
            MPI_Datatype* newtype) {
  if (!it.note_type(old)) return it.call.error();
  it.note_address(lb);
  it.note_address(extent);
  return it.finish(
      newtype, [&] { return TypeBuilder{}.add(0, 1, 0, it.type()).resize(lb, extent).finish(); });
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define CONSTRUCTION(combiner, Count) \
  Construction { __func__, MPI_COMBINER_##combiner, sizeof(Count) > sizeof(int) }

#define DEFINE_CONSTRUCTORS(c, Count)                                                             \
  TAGWIRE_MPI(MPI_Type_contiguous##c)(Count count, MPI_Datatype old, MPI_Datatype * out) {        \
    return contiguous(CONSTRUCTION(CONTIGUOUS, Count), count, old, out);                          \
  }                                                                                               \
  TAGWIRE_MPI(MPI_Type_vector##c)                                                                 \
  (Count count, Count length, Count stride, MPI_Datatype old, MPI_Datatype * out) {               \
    return vector(CONSTRUCTION(VECTOR, Count), Unit::elements, count, length, stride, old, out);  \
  }                                                                                               \
  TAGWIRE_MPI(MPI_Type_create_hvector##c)                                                         \
  (Count count, Count length, MPI_Aint stride, MPI_Datatype old, MPI_Datatype * out) {            \
    return vector(CONSTRUCTION(HVECTOR, Count), Unit::bytes, count, length, stride, old, out);    \
  }                                                                                               \
  TAGWIRE_MPI(MPI_Type_indexed##c)                                                                \
  (Count count, const Count* lengths, const Count* places, MPI_Datatype old, MPI_Datatype* out) { \
    return listed(CONSTRUCTION(INDEXED, Count), Unit::elements, count, {lengths, true}, places,   \
                  {&old, false}, out);                                                            \
  }                                                                                               \
  TAGWIRE_MPI(MPI_Type_create_hindexed##c)                                                        \
  (Count count, const Count* lengths, const MPI_Aint* places, MPI_Datatype old,                   \
   MPI_Datatype* out) {                                                                           \
    return listed(CONSTRUCTION(HINDEXED, Count), Unit::bytes, count, {lengths, true}, places,     \
                  {&old, false}, out);                                                            \
  }                                                                                               \
  TAGWIRE_MPI(MPI_Type_create_indexed_block##c)                                                   \
  (Count count, Count length, const Count* places, MPI_Datatype old, MPI_Datatype* out) {         \
    return listed(CONSTRUCTION(INDEXED_BLOCK, Count), Unit::elements, count, {&length, false},    \
                  places, {&old, false}, out);                                                    \
  }                                                                                               \
  TAGWIRE_MPI(MPI_Type_create_hindexed_block##c)                                                  \
  (Count count, Count length, const MPI_Aint* places, MPI_Datatype old, MPI_Datatype* out) {      \
    return listed(CONSTRUCTION(HINDEXED_BLOCK, Count), Unit::bytes, count, {&length, false},      \
                  places, {&old, false}, out);                                                    \
  }                                                                                               \
  TAGWIRE_MPI(MPI_Type_create_struct##c)                                                          \
  (Count count, const Count* lengths, const MPI_Aint* places, const MPI_Datatype* types,          \
   MPI_Datatype* out) {                                                                           \
    return listed(CONSTRUCTION(STRUCT, Count), Unit::bytes, count, {lengths, true}, places,       \
                  {types, true}, out);                                                            \
  }                                                                                               \
  TAGWIRE_MPI(MPI_Type_create_resized##c)                                                         \
  (MPI_Datatype old, MPI_Aint lb, MPI_Aint extent, MPI_Datatype * out) {                          \
    return resized(CONSTRUCTION(RESIZED, Count), old, lb, extent, out);                           \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_CONSTRUCTORS(, int)
DEFINE_CONSTRUCTORS(_c, MPI_Count)

}  // namespace tagwire::mpi
