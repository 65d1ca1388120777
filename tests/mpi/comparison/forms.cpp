// Every collective gives the same in its blocking, non-blocking and persistent forms, here with an
// operation that does not commute.
#include <algorithm>

#include "suite.hpp"

// Libraries from before MPI 4 repeat the non-blocking form.
#if MPI_VERSION >= 4
#define PERSISTENT(Name, Iname, ...) MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, request)
#else
#define PERSISTENT(Name, Iname, ...) MPI_##Iname(__VA_ARGS__, request)
#endif

/// The arguments may use `out`.
#define FORMS(Name, Iname, ...)                                                    \
  trial.compare(                                                                   \
      #Name, [&](void* out) { MPI_##Name(__VA_ARGS__); },                          \
      [&](void* out, MPI_Request* request) { MPI_##Iname(__VA_ARGS__, request); }, \
      [&](void* out, MPI_Request* request) { PERSISTENT(Name, Iname, __VA_ARGS__); })

namespace comparison {
namespace {

/// x becomes scale * x + shift.
struct Map {
  unsigned scale;
  unsigned shift;
  bool operator==(const Map&) const = default;
};
using Maps = std::vector<Map>;

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature.
void compose(void* first, void* then, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < *count; ++i) {
    const Map inner = static_cast<Map*>(first)[i];
    Map& outer = static_cast<Map*>(then)[i];
    outer = {outer.scale * inner.scale, outer.scale * inner.shift + outer.shift};
  }
}

struct FormTrial {
  /// Only the first `defined` results count.
  template <class Blocking, class Nonblocking, class Persistent>
  void compare(const char* name, const Blocking& blocking, const Nonblocking& nonblocking,
               const Persistent& persistent) const {
    std::vector<Maps> results(3, mine);
    MPI_Request requests[2];
    nonblocking(results[1].data(), &requests[0]);
    persistent(results[2].data(), &requests[1]);
    if (MPI_VERSION >= 4) MPI_Start(&requests[1]);
    blocking(results[0].data());
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    if (MPI_VERSION >= 4) {
      std::ranges::copy(mine, results[2].begin());
      MPI_Start(&requests[1]);
      for (int done = 0; done == 0;) MPI_Test(&requests[1], &done, MPI_STATUS_IGNORE);
      MPI_Request_free(&requests[1]);
    }
    for (Maps& each : results) each.resize(defined);
    EXPECT(results[1] == results[0] && results[2] == results[0]);
    note(name, mine.size(), digest(results[0]));
  }

  Maps mine;
  std::size_t defined;
};

// NOLINTNEXTLINE(readability-function-cognitive-complexity): a flat list.
void all_collectives(const Ring& ring, int n, MPI_Datatype type, MPI_Op op) {
  FormTrial trial{Maps(n * ring.size), 0};
  for (Map& map : trial.mine) map = {2U * ring.rank + 3, static_cast<unsigned>(++trial.defined)};
  std::vector<int> count_list(ring.size, n);
  std::vector<int> place_list;
  std::vector<int> byte_list;
  for (int rank = ring.size - 1; rank >= 0; --rank) {
    place_list.push_back(rank * n);
    byte_list.push_back(rank * n * sizeof(Map));
  }
  const std::vector<MPI_Datatype> types(ring.size, type);
  const void* in = trial.mine.data();
  const int* counts = count_list.data();
  const int* places = place_list.data();
  const int* bytes = byte_list.data();
  const int root = ring.size / 2;
  MPI_Comm comm = ring.comm;

  FORMS(Bcast, Ibcast, out, n, type, root, comm);
  FORMS(Gather, Igather, in, n, type, out, n, type, root, comm);
  FORMS(Gatherv, Igatherv, in, n, type, out, counts, places, type, root, comm);
  FORMS(Scatter, Iscatter, in, n, type, out, n, type, root, comm);
  FORMS(Scatterv, Iscatterv, in, counts, places, type, out, n, type, root, comm);
  FORMS(Allgather, Iallgather, in, n, type, out, n, type, comm);
  FORMS(Allgatherv, Iallgatherv, in, n, type, out, counts, places, type, comm);
  FORMS(Alltoall, Ialltoall, in, n, type, out, n, type, comm);
  FORMS(Alltoallv, Ialltoallv, in, counts, places, type, out, counts, places, type, comm);
  FORMS(Alltoallw, Ialltoallw, in, counts, bytes, types.data(), out, counts, bytes, types.data(),
        comm);
  trial.defined = ring.rank == root ? n : 0;
  FORMS(Reduce, Ireduce, in, out, n, type, op, root, comm);
  for (const void* input : {in, static_cast<const void*>(MPI_IN_PLACE)}) {
    trial.defined = n;
    FORMS(Allreduce, Iallreduce, input, out, n, type, op, comm);
    FORMS(Scan, Iscan, input, out, n, type, op, comm);
    FORMS(Reduce_scatter, Ireduce_scatter, input, out, counts, type, op, comm);
    FORMS(Reduce_scatter_block, Ireduce_scatter_block, input, out, n, type, op, comm);
    if (ring.rank == 0) trial.defined = 0;
    FORMS(Exscan, Iexscan, input, out, n, type, op, comm);
  }
}

}  // namespace

void forms(const Ring& world) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(2, MPI_UNSIGNED, &type);
  MPI_Type_commit(&type);
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(compose, 0, &op);
  for (const int count : {1, quick() ? 1501 : 9001}) all_collectives(world, count, type, op);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(world.comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Op_free(&op);
  MPI_Type_free(&type);
}

}  // namespace comparison
