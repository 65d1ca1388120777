// The types that pick a part of a many-dimensional array.
#include <algorithm>

#include "lib/mpi/binding_support.hpp"
#include "lib/mpi/datatypes/construction.hpp"

namespace tagwire::mpi {
namespace {

/// What is taken of one dimension: blocks of `length`, `step` apart, from `start` until `end`.
struct Cut {
  MPI_Count size;
  MPI_Count start;
  MPI_Count end;
  MPI_Count length;
  MPI_Count step;
};

TypeHold cut_out(const Cut& cut, const Datatype& row) {
  const MPI_Count span = cut.end - cut.start;
  const MPI_Count whole = span < cut.length ? 0 : (span - cut.length) / cut.step + 1;
  const MPI_Count rest = cut.start + product(whole, cut.step);
  return TypeBuilder{}
      .add(product(cut.start, row.extent), whole, product(cut.step, row.extent),
           *block_of(cut.length, row))
      .add(product(rest, row.extent), std::max<MPI_Count>(cut.end - rest, 0), row.extent, row)
      .resize(0, product(cut.size, row.extent))
      .finish();
}

int finish_array(Construction& it, std::vector<Cut> cuts, int order, MPI_Datatype old,
                 MPI_Datatype* newtype) {
  if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN) {
    return it.call.fail(MPI_ERR_ARG, "order {} is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN",
                        order);
  }
  it.note_integer(order);
  if (!it.note_type(old)) return it.call.error();
  if (order == MPI_ORDER_C) std::ranges::reverse(cuts);
  return it.finish(newtype, [&] {
    TypeHold type{&it.type()};
    for (const Cut& cut : cuts) type = cut_out(cut, *type);
    return type;
  });
}

bool check_dimensions(Construction& it, int ndims, std::initializer_list<const void*> arrays) {
  it.note_integer(ndims);
  if (ndims < 1) return it.call.reject(MPI_ERR_ARG, "ndims {} is not positive", ndims);
  return std::ranges::all_of(arrays, [&](const void* array) {
    return it.call.check_pointer(array, "an array of the dimensions");
  });
}

int subarray(const char* function, int ndims, Numbers sizes, Numbers subsizes, Numbers starts,
             int order, MPI_Datatype old, MPI_Datatype* newtype) {
  Construction it{function, MPI_COMBINER_SUBARRAY, sizes.wide()};
  if (!check_dimensions(it, ndims, {sizes.pointer(), subsizes.pointer(), starts.pointer()}))
    return it.call.error();
  for (const Numbers& array : {sizes, subsizes, starts}) {
    for (int i = 0; i < ndims; ++i) it.note_count(array[i]);
  }
  std::vector<Cut> cuts;
  for (int i = 0; i < ndims; ++i) {
    if (sizes[i] < 1 || subsizes[i] < 0 || starts[i] < 0 || starts[i] > sizes[i] - subsizes[i]) {
      return it.call.fail(MPI_ERR_ARG,
                          "in dimension {}, subsize {} from start {} does not fit size {}", i,
                          subsizes[i], starts[i], sizes[i]);
    }
    cuts.push_back({sizes[i], starts[i], starts[i] + subsizes[i], 1, 1});
  }
  return finish_array(it, std::move(cuts), order, old, newtype);
}

int darray(const char* function, int size, int rank, int ndims, Numbers sizes,
           const int* distributions, const int* lengths, const int* processes, int order,
           MPI_Datatype old, MPI_Datatype* newtype) {
  Construction it{function, MPI_COMBINER_DARRAY, sizes.wide()};
  it.note_integer(size);
  it.note_integer(rank);
  if (!check_dimensions(it, ndims, {sizes.pointer(), distributions, lengths, processes}))
    return it.call.error();
  if (rank < 0 || rank >= size)
    return it.call.fail(MPI_ERR_RANK, "rank {} is not below size {}", rank, size);
  for (int i = 0; i < ndims; ++i) it.note_count(sizes[i]);
  for (const int* array : {distributions, lengths, processes}) {
    for (int i = 0; i < ndims; ++i) it.note_integer(array[i]);
  }
  std::vector<Cut> cuts;
  for (int i = 0, below = size; i < ndims; ++i) {
    const int ranks = processes[i];
    if (ranks < 1 || below % ranks != 0 || (i + 1 == ndims && below != ranks)) {
      return it.call.fail(MPI_ERR_ARG, "array_of_psizes does not multiply to size {}", size);
    }
    below /= ranks;
    const int how = distributions[i];
    MPI_Count length = how == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[i] - 1) / ranks + 1;
    if (how != MPI_DISTRIBUTE_NONE && lengths[i] != MPI_DISTRIBUTE_DFLT_DARG)
      length = lengths[i] == literal_darg ? MPI_DISTRIBUTE_DFLT_DARG : lengths[i];
    if (how < MPI_DISTRIBUTE_NONE || how > MPI_DISTRIBUTE_CYCLIC || sizes[i] < 1 || length < 1 ||
        (how != MPI_DISTRIBUTE_CYCLIC && length * ranks < sizes[i])) {
      return it.call.fail(
          MPI_ERR_ARG, "the distribution of dimension {} does not cover its size {}", i, sizes[i]);
    }
    cuts.push_back({sizes[i], rank / below % ranks * length, sizes[i], length, length * ranks});
  }
  return finish_array(it, std::move(cuts), order, old, newtype);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_ARRAYS(c, Count)                                                                 \
  TAGWIRE_MPI(MPI_Type_create_subarray##c)                                                      \
  (int ndims, const Count* sizes, const Count* subsizes, const Count* starts, int order,        \
   MPI_Datatype old, MPI_Datatype* out) {                                                       \
    return subarray(__func__, ndims, sizes, subsizes, starts, order, old, out);                 \
  }                                                                                             \
  TAGWIRE_MPI(MPI_Type_create_darray##c)                                                        \
  (int size, int rank, int ndims, const Count* sizes, const int* distributions,                 \
   const int* lengths, const int* processes, int order, MPI_Datatype old, MPI_Datatype* out) {  \
    return darray(__func__, size, rank, ndims, sizes, distributions, lengths, processes, order, \
                  old, out);                                                                    \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_ARRAYS(, int)
DEFINE_ARRAYS(_c, MPI_Count)

}  // namespace tagwire::mpi
