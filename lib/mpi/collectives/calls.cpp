// The collectives as MPI has them: check the arguments, and plan for whichever form was called.
#include "lib/mpi/collectives/arguments.hpp"
#include "lib/mpi/collectives/forms.hpp"
#include "lib/mpi/collectives/intercomm.hpp"
#include "lib/mpi/collectives/mirrors.hpp"
#include "lib/mpi/communicators/topology.hpp"
#include "lib/transport/gpu/driver.hpp"

namespace tagwire::mpi {
namespace {

/// What all the calls have.
struct Entry {
  /// As Form::run(). If there may be GPU buffers, `substitute` first gives them mirrors.
  template <class Substitute, class Plan>
  int run(Call& call, const Substitute& substitute, const Plan& plan) const {
    return form.run(call, [&](Schedule& schedule) {
      if (gpu::driver == nullptr) [[likely]]
        return plan(schedule);
      plan_with_mirrors(schedule, std::cref(substitute), std::cref(plan));
    });
  }

  const char* function;
  MPI_Comm comm;
  Form form;
};

using Use = Mirrors::Use;

/// Gatherv, Scatterv, Alltoallv and Alltoallw only send, receive and copy, so they need no mirrors.
/// Nor do the neighbourhood collectives.
template <class Argument>
constexpr bool is_direct = std::is_same_v<Argument, ListedArgument>;

int run_reduction(const Entry& entry, Call& call, Reduction& it, const auto& plan) {
  const auto substitute = [&](Mirrors& mirrors) {
    mirrors.operand(it.mine);
    mirrors.result(it.result);
  };
  return entry.run(call, substitute, plan);
}

int run_barrier(const Entry& entry) {
  Call call{entry.function};
  return call.enter(entry.comm) ? entry.form.run(call, plan_barrier) : call.error();
}

int run_bcast(const Entry& entry, const BufferArgument& buffer, int root) {
  Call call{entry.function};
  Elements data;
  Role role;
  if (!role.enter(call, entry.comm, root) ||
      ((role.root || role.member) && !buffer.check(call, data))) {
    return call.error();
  }
  const auto plan = call.communicator().inter() ? intercomm::plan_bcast : plan_bcast;
  return entry.run(
      call, [&](Mirrors& mirrors) { mirrors.packed(data, role.root ? Use::input : Use::output); },
      [&](Schedule& schedule) { plan(schedule, data, root); });
}

/// `use` is that of the buffer with all the parts.
void mirror_parts(Mirrors& mirrors, const Call& call, OneAndAll& it, Role role, bool in_place,
                  Use use) {
  if (role.root) mirrors.packed(it.all, call.communicator().size(), use);
  if (role.root && in_place) {
    it.mine = it.all[call.communicator().rank()];
  } else {
    mirrors.packed(it.mine, use == Use::input ? Use::output : Use::input);
  }
}

template <auto plan_intra, auto plan_inter, Use use, class Argument>
int run_rooted(const Entry& entry, const BufferArgument& one, const Argument& every, int root) {
  Call call{entry.function};
  OneAndAll it;
  Role role;
  if (!role.enter(call, entry.comm, root) || !it.check(call, one, every, role)) return call.error();
  const auto plan = call.communicator().inter() ? plan_inter : plan_intra;
  const auto substitute = [&](Mirrors& mirrors) {
    if (!is_direct<Argument>) mirror_parts(mirrors, call, it, role, is_in_place(call, one), use);
  };
  return entry.run(call, substitute,
                   [&](Schedule& schedule) { plan(schedule, it.mine, it.all, root); });
}

template <auto plan, class Argument>
int run_allgather(const Entry& entry, const BufferArgument& one, const Argument& every) {
  Call call{entry.function};
  OneAndAll it;
  if (!call.enter(entry.comm) || !it.check(call, one, every, {})) return call.error();
  const auto substitute = [&](Mirrors& mirrors) {
    mirror_parts(mirrors, call, it, {}, is_in_place(call, one), Use::output);
  };
  return entry.run(call, substitute, [&](Schedule& schedule) {
    if (!call.communicator().inter()) return plan(schedule, it.mine, it.all);
    intercomm::plan_alltoall(schedule, Parts::same(it.mine), it.all);
  });
}

/// MPI forbids giving the same parts twice, which would overwrite those that have yet to be sent.
[[gnu::cold]] bool are_same_parts(const Call& call, const Parts& outgoing, const Parts& incoming) {
  bool any = false;
  for (int rank = 0; rank < call.communicator().size(); ++rank) {
    const Elements out = outgoing[rank];
    const Elements in = incoming[rank];
    if (out.bytes() == 0 && in.bytes() == 0) continue;
    if (out.base() != in.base() || out.count() != in.count() || &out.type() != &in.type())
      return false;
    any = true;
  }
  return any && !call.communicator().inter();
}

template <auto plan_intra, class Argument>
int run_alltoall(const Entry& entry, const Argument& send, const Argument& recv) {
  Call call{entry.function};
  Parts outgoing;
  Parts incoming;
  if (!call.enter(entry.comm) || !recv.check(call, call.communicator().size(), incoming) ||
      (!is_in_place(call, send) && !send.check(call, call.communicator().size(), outgoing))) {
    return call.error();
  }
  const auto plan = call.communicator().inter() ? intercomm::plan_alltoall : plan_intra;
  const bool in_place =
      send.in_place() || (send.buffer == recv.buffer && are_same_parts(call, outgoing, incoming));
  const auto substitute = [&](Mirrors& mirrors) {
    if (is_direct<Argument>) return;
    if (!in_place) mirrors.packed(outgoing, call.communicator().size(), Use::input);
    mirrors.packed(incoming, call.communicator().size(), Use::output);
  };
  return entry.run(call, substitute,
                   [&](Schedule& it) { plan(it, in_place ? incoming : outgoing, incoming); });
}

/// What an allgather sends to each neighbour.
struct SameForAll {
  [[nodiscard]] bool check(Call& call, int /*ranks*/, Parts& parts) const {
    Elements part;
    if (!buffer.check(call, part)) return false;
    parts = Parts::same(part);
    return true;
  }

  BufferArgument buffer;
};

template <class Send, class Recv>
int run_neighbors(const Entry& entry, const Send& send, const Recv& recv) {
  Call call{entry.function};
  const Topology* topology = enter_topology(call, entry.comm, any_topology);
  Parts outgoing;
  Parts incoming;
  if (topology == nullptr ||
      !send.check(call, static_cast<int>(topology->destinations.size()), outgoing) ||
      !recv.check(call, static_cast<int>(topology->sources.size()), incoming)) {
    return call.error();
  }
  return entry.form.run(call,
                        [&](Schedule& it) { plan_neighbor_alltoall(it, outgoing, incoming); });
}

int run_reduce(const Entry& entry, const BufferArgument& input, void* output, MPI_Op op, int root) {
  Call call{entry.function};
  Reduction it;
  Role role;
  if (!role.enter(call, entry.comm, root) || !it.check(call, input, output, op, role))
    return call.error();
  const auto plan = call.communicator().inter() ? intercomm::plan_reduce : plan_reduce;
  return run_reduction(entry, call, it, [&](Schedule& schedule) {
    plan(schedule, it.operation, it.mine, it.result, root);
  });
}

int run_allreduce(const Entry& entry, const BufferArgument& input, void* output, MPI_Op op) {
  Call call{entry.function};
  Reduction it;
  if (!call.enter(entry.comm) || !it.check(call, input, output, op, {})) return call.error();
  const auto plan = call.communicator().inter() ? intercomm::plan_allreduce : plan_allreduce;
  return run_reduction(entry, call, it, [&](Schedule& schedule) {
    plan(schedule, it.operation, it.mine, it.result);
  });
}

template <auto plan>
int run_scan(const Entry& entry, const BufferArgument& input, void* output, MPI_Op op) {
  Call call{entry.function};
  Reduction it;
  if (!call.enter_intra(entry.comm)) return call.error();
  const bool gets_result = plan != plan_exscan || call.communicator().rank() > 0;
  if (!it.check(call, input, output, op, {.root = gets_result || input.in_place()}))
    return call.error();
  if (!gets_result) it.result = {};
  return run_reduction(entry, call, it, [&](Schedule& schedule) {
    plan(schedule, it.operation, it.mine, it.result);
  });
}

/// With a `step` of zero, all ranks have the one count.
int run_reduce_scatter(const Entry& entry, const void* input, void* output, Numbers counts,
                       int step, MPI_Datatype type, MPI_Op op) {
  Call call{entry.function};
  if (!call.enter(entry.comm) || !call.check_pointer(counts.pointer(), "recvcounts"))
    return call.error();
  const bool inter = call.communicator().inter();
  const bool in_place = input == MPI_IN_PLACE && !inter;
  const int ranks = call.communicator().own_group().size();
  Elements first;
  std::vector<Elements> listed(step * ranks);
  std::ptrdiff_t before = 0;
  for (int rank = 0; rank < std::max(step * ranks, 1); ++rank) {
    Elements& part = step == 0 ? first : listed[rank];
    const MPI_Count count = counts[rank];
    if (!BufferArgument{in_place ? output : input, count, type}.check(call, part))
      return call.error();
    part = part.slice(std::exchange(before, before + count), count);
  }
  Parts parts = step == 0 ? Parts::repeating(first) : Parts::listed(listed);
  Elements result;
  Operation operation;
  if (!BufferArgument{output, counts[call.communicator().rank() * step], type}.check(call,
                                                                                     result) ||
      !check_operation(call, op, result.type(), operation)) {
    return call.error();
  }
  const auto substitute = [&](Mirrors& mirrors) {
    const Elements whole = parts.whole(ranks);
    Elements mirror = whole;
    mirrors.operand(mirror);
    for (Elements& part : listed) part = same_part_of(mirror, part, whole);
    if (step == 0) parts = Parts::repeating(mirror.slice(0, first.count()));
    mirrors.result(result);
  };
  return entry.run(call, substitute, [&](Schedule& it) {
    if (inter) return intercomm::plan_reduce_scatter(it, operation, parts, result);
    plan_reduce_scatter(it, operation, parts, result, in_place || input == output);
  });
}

}  // namespace

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, types and lists.
#define LIST(...) __VA_ARGS__

/// `parameters` are those before the communicator, each with its comma, and `run` is called with an
/// Entry and the further arguments.
#define FORMS(Name, Iname, c, parameters, run, ...)                                    \
  TAGWIRE_MPI(MPI_##Name##c)(LIST parameters MPI_Comm comm) {                                \
    return run({__func__, comm, {}} __VA_OPT__(, ) __VA_ARGS__);                                 \
  }                                                                                              \
  TAGWIRE_MPI(MPI_##Iname##c)(LIST parameters MPI_Comm comm, MPI_Request* request) {       \
    return run({__func__, comm, {Form::Kind::nonblocking, request}} __VA_OPT__(, ) __VA_ARGS__); \
  }                                                                                              \
  TAGWIRE_MPI(MPI_##Name##_init##c)(LIST parameters MPI_Comm comm, MPI_Info,                 \
                                        MPI_Request* request) {                                  \
    return run({__func__, comm, {Form::Kind::persistent, request}} __VA_OPT__(, ) __VA_ARGS__);  \
  }

// The parameters of a buffer that is one block, a "v" list or a "w" list, and their arguments.
#define ONE(Void, it, Count) Void* it, Count it##_count, MPI_Datatype it##_type,
#define V(Void, it, Count) \
  Void* it, const Count* it##_counts, const Count* it##_places, MPI_Datatype it##_type,
#define W(Void, it, Count, Place) \
  Void* it, const Count* it##_counts, const Place* it##_places, const MPI_Datatype* it##_types,
#define AS_ONE(it) BufferArgument{it, it##_count, it##_type}
#define AS_V(it) ListedArgument{it, it##_counts, it##_places, &it##_type}
#define AS_W(it) ListedArgument{it, it##_counts, it##_places, it##_types, true}
#define ROOTED(within, between, use) \
  (run_rooted<plan_##within, intercomm::plan_##between, Use::use>)
#define REDUCTION(counts) const void* in, void* out, counts, MPI_Datatype type, MPI_Op op,

#define COLLECTIVES(c, Count)                                                                    \
  FORMS(Bcast, Ibcast, c, (ONE(void, data, Count) int root, ), run_bcast, AS_ONE(data), root)    \
  FORMS(Gather, Igather, c, (ONE(const void, in, Count) ONE(void, out, Count) int root, ),       \
        ROOTED(gather, gather, output), AS_ONE(in), AS_ONE(out), root)                           \
  FORMS(Gatherv, Igatherv, c, (ONE(const void, in, Count) V(void, out, Count) int root, ),       \
        ROOTED(gatherv, gather, output), AS_ONE(in), AS_V(out), root)                            \
  FORMS(Scatter, Iscatter, c, (ONE(const void, in, Count) ONE(void, out, Count) int root, ),     \
        ROOTED(scatter, scatter, input), AS_ONE(out), AS_ONE(in), root)                          \
  FORMS(Scatterv, Iscatterv, c, (V(const void, in, Count) ONE(void, out, Count) int root, ),     \
        ROOTED(scatterv, scatter, input), AS_ONE(out), AS_V(in), root)                           \
  FORMS(Allgather, Iallgather, c, (ONE(const void, in, Count) ONE(void, out, Count)),            \
        run_allgather<plan_allgather>, AS_ONE(in), AS_ONE(out))                                  \
  FORMS(Allgatherv, Iallgatherv, c, (ONE(const void, in, Count) V(void, out, Count)),            \
        run_allgather<plan_allgatherv>, AS_ONE(in), AS_V(out))                                   \
  FORMS(Alltoall, Ialltoall, c, (ONE(const void, in, Count) ONE(void, out, Count)),              \
        run_alltoall<plan_alltoall>, AS_ONE(in), AS_ONE(out))                                    \
  FORMS(Alltoallv, Ialltoallv, c, (V(const void, in, Count) V(void, out, Count)),                \
        run_alltoall<plan_alltoallv>, AS_V(in), AS_V(out))                                       \
  FORMS(Alltoallw, Ialltoallw, c, (W(const void, in, Count, Count) W(void, out, Count, Count)),  \
        run_alltoall<plan_alltoallv>, AS_W(in), AS_W(out))                                       \
  FORMS(Reduce, Ireduce, c, (REDUCTION(Count count) int root, ),                                 \
        run_reduce, {in, count, type}, out, op, root)                                            \
  FORMS(Allreduce, Iallreduce, c, (REDUCTION(Count count)),                                      \
        run_allreduce, {in, count, type}, out, op)                                               \
  FORMS(Scan, Iscan, c, (REDUCTION(Count count)),                                                \
        run_scan<plan_scan>, {in, count, type}, out, op)                                         \
  FORMS(Exscan, Iexscan, c, (REDUCTION(Count count)),                                            \
        run_scan<plan_exscan>, {in, count, type}, out, op)                                       \
  FORMS(Reduce_scatter, Ireduce_scatter, c, (REDUCTION(const Count* counts)),                    \
        run_reduce_scatter, in, out, counts, 1, type, op)                                        \
  FORMS(Reduce_scatter_block, Ireduce_scatter_block, c, (REDUCTION(Count count)),                \
        run_reduce_scatter, in, out, &count, 0, type, op)                                        \
  FORMS(Neighbor_allgather, Ineighbor_allgather, c,                                              \
        (ONE(const void, in, Count) ONE(void, out, Count)),                                      \
        run_neighbors, SameForAll{AS_ONE(in)}, AS_ONE(out))                                      \
  FORMS(Neighbor_allgatherv, Ineighbor_allgatherv, c,                                            \
        (ONE(const void, in, Count) V(void, out, Count)),                                        \
        run_neighbors, SameForAll{AS_ONE(in)}, AS_V(out))                                        \
  FORMS(Neighbor_alltoall, Ineighbor_alltoall, c,                                                \
        (ONE(const void, in, Count) ONE(void, out, Count)),                                      \
        run_neighbors, AS_ONE(in), AS_ONE(out))                                                  \
  FORMS(Neighbor_alltoallv, Ineighbor_alltoallv, c,                                              \
        (V(const void, in, Count) V(void, out, Count)), run_neighbors, AS_V(in), AS_V(out))      \
  FORMS(Neighbor_alltoallw, Ineighbor_alltoallw, c,                                              \
        (W(const void, in, Count, MPI_Aint) W(void, out, Count, MPI_Aint)),                      \
        run_neighbors, AS_W(in), AS_W(out))
// NOLINTEND(bugprone-macro-parentheses)

FORMS(Barrier, Ibarrier, , (), run_barrier)
COLLECTIVES(, int)
COLLECTIVES(_c, MPI_Count)
// clang-format on

}  // namespace tagwire::mpi
