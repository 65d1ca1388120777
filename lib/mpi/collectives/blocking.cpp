// The blocking collectives: check the arguments, plan, and run to the end.
#include <new>

#include "lib/mpi/collectives/arguments.hpp"
#include "lib/mpi/collectives/collectives.hpp"

namespace tagwire::mpi {
namespace {

template <class Plan>
int run(Call& call, const Plan& plan) {
  try {
    return call.check(run_blocking(call.communicator(), plan)) ? MPI_SUCCESS : call.error();
  } catch (const std::bad_alloc&) {
    return call.fail(MPI_ERR_NO_MEM, "no memory for intermediate results");
  }
}

template <class Argument, class Plan>
int run_rooted(Call call, MPI_Comm comm, int root, const BufferArgument& one, const Argument& every,
               const Plan& plan) {
  OneAndAll buffers;
  if (!enter_rooted(call, comm, root) ||
      !buffers.check(call, one, every, call.communicator().rank() == root)) {
    return call.error();
  }
  return run(call, [&](Schedule& schedule) { plan(schedule, buffers.mine, buffers.all, root); });
}

template <class Argument>
int run_allgather(Call call, MPI_Comm comm, const BufferArgument& one, const Argument& every) {
  OneAndAll buffers;
  if (!call.enter(comm) || !buffers.check(call, one, every, true)) return call.error();
  return run(call, [&](Schedule& it) { plan_allgatherv(it, buffers.mine, buffers.all); });
}

template <class Argument, class Plan>
int run_alltoall(Call call, MPI_Comm comm, const Argument& send, const Argument& recv,
                 const Plan& plan) {
  Parts outgoing;
  Parts incoming;
  if (!call.enter(comm) || !recv.check(call, incoming) ||
      (!send.in_place() && !send.check(call, outgoing))) {
    return call.error();
  }
  return run(call,
             [&](Schedule& it) { plan(it, send.in_place() ? incoming : outgoing, incoming); });
}

}  // namespace

Status barrier(Communicator& comm) { return run_blocking(comm, plan_barrier); }

Status bcast(Communicator& comm, MutableBytes data, int root) {
  return run_blocking(comm, [&](Schedule& schedule) {
    plan_bcast(schedule, Elements::of_bytes(data.data(), data.size()), root);
  });
}

Status allgather(Communicator& comm, Bytes mine, MutableBytes all) {
  return run_blocking(comm, [&](Schedule& schedule) {
    plan_allgatherv(schedule, Elements::of_bytes(mine.data(), mine.size()),
                    Parts::repeating(Elements::of_bytes(all.data(), mine.size())));
  });
}

TAGWIRE_MPI(MPI_Barrier)(MPI_Comm comm) {
  Call call{__func__};
  return call.enter(comm) ? run(call, plan_barrier) : call.error();
}

TAGWIRE_MPI(MPI_Bcast)(void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm) {
  Call call{__func__};
  Elements data;
  if (!enter_rooted(call, comm, root) ||
      !BufferArgument{buffer, count, datatype}.check(call, data)) {
    return call.error();
  }
  return run(call, [&](Schedule& schedule) { plan_bcast(schedule, data, root); });
}

TAGWIRE_MPI(MPI_Reduce)
(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op, int root,
 MPI_Comm comm) {
  Call call{__func__};
  Reduction it;
  if (!enter_rooted(call, comm, root) || !it.check(call, {sendbuf, count, datatype}, recvbuf, op,
                                                   call.communicator().rank() == root)) {
    return call.error();
  }
  return run(call, [&](Schedule& schedule) {
    plan_reduce(schedule, it.operation, it.mine, it.result, root);
  });
}

TAGWIRE_MPI(MPI_Allreduce)
(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype, MPI_Op op, MPI_Comm comm) {
  Call call{__func__};
  Reduction it;
  if (!call.enter(comm) || !it.check(call, {sendbuf, count, datatype}, recvbuf, op, true)) {
    return call.error();
  }
  return run(call, [&](Schedule& schedule) {
    plan_allreduce(schedule, it.operation, it.mine, it.result);
  });
}

TAGWIRE_MPI(MPI_Gather)
(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
 MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return run_rooted(Call{__func__}, comm, root, {sendbuf, sendcount, sendtype},
                    BufferArgument{recvbuf, recvcount, recvtype}, plan_gather);
}

TAGWIRE_MPI(MPI_Gatherv)
(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, const int recvcounts[],
 const int displs[], MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return run_rooted(Call{__func__}, comm, root, {sendbuf, sendcount, sendtype},
                    ListedArgument{recvbuf, recvcounts, displs, recvtype}, plan_gatherv);
}

TAGWIRE_MPI(MPI_Scatter)
(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
 MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return run_rooted(Call{__func__}, comm, root, {recvbuf, recvcount, recvtype},
                    BufferArgument{sendbuf, sendcount, sendtype}, plan_scatter);
}

TAGWIRE_MPI(MPI_Scatterv)
(const void* sendbuf, const int sendcounts[], const int displs[], MPI_Datatype sendtype,
 void* recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm) {
  return run_rooted(Call{__func__}, comm, root, {recvbuf, recvcount, recvtype},
                    ListedArgument{sendbuf, sendcounts, displs, sendtype}, plan_scatterv);
}

TAGWIRE_MPI(MPI_Allgather)
(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
 MPI_Datatype recvtype, MPI_Comm comm) {
  return run_allgather(Call{__func__}, comm, {sendbuf, sendcount, sendtype},
                       BufferArgument{recvbuf, recvcount, recvtype});
}

TAGWIRE_MPI(MPI_Allgatherv)
(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, const int recvcounts[],
 const int displs[], MPI_Datatype recvtype, MPI_Comm comm) {
  return run_allgather(Call{__func__}, comm, {sendbuf, sendcount, sendtype},
                       ListedArgument{recvbuf, recvcounts, displs, recvtype});
}

TAGWIRE_MPI(MPI_Alltoall)
(const void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
 MPI_Datatype recvtype, MPI_Comm comm) {
  return run_alltoall(Call{__func__}, comm, BufferArgument{sendbuf, sendcount, sendtype},
                      BufferArgument{recvbuf, recvcount, recvtype}, plan_alltoall);
}

TAGWIRE_MPI(MPI_Alltoallv)
(const void* sendbuf, const int sendcounts[], const int sdispls[], MPI_Datatype sendtype,
 void* recvbuf, const int recvcounts[], const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm) {
  return run_alltoall(Call{__func__}, comm, ListedArgument{sendbuf, sendcounts, sdispls, sendtype},
                      ListedArgument{recvbuf, recvcounts, rdispls, recvtype}, plan_alltoallv);
}

}  // namespace tagwire::mpi
