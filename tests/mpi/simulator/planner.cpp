#include "tests/mpi/simulator/planner.hpp"

#include "lib/mpi/collectives/algorithms.hpp"
#include "tests/mpi/simulator/heap.hpp"
#include "tests/mpi/simulator/stand_in_queue.hpp"

namespace tagwire::scale {
namespace {

void plan_case(mpi::Schedule& schedule, const Case& given) {
  using namespace mpi;
  const auto buffer = [&] {
    return Elements{heap::unbacked(given.bytes), given.part / sizeof(double),
                    *find_datatype(MPI_DOUBLE)};
  };
  const Elements in = buffer();
  const Elements out = buffer();
  const Parts ins = Parts::repeating(in);
  const Parts outs = Parts::repeating(out);
  Operation sum{find_reduction(AtomicOp::sum, in.type().basic)};
  sum.commutes = true;
  switch (given.collective) {
    case Collective::barrier: return plan_barrier(schedule);
    case Collective::bcast: return plan_bcast(schedule, out, 0);
    case Collective::reduce: return plan_reduce(schedule, sum, in, out, 0);
    case Collective::allreduce: return plan_allreduce(schedule, sum, in, out);
    case Collective::scan: return plan_scan(schedule, sum, in, out);
    case Collective::gather: return plan_gather(schedule, in, outs, 0);
    case Collective::scatter: return plan_scatter(schedule, out, ins, 0);
    case Collective::allgather: return plan_allgather(schedule, in, outs);
    case Collective::alltoall: return plan_alltoall(schedule, ins, outs);
    case Collective::reduce_scatter: return plan_reduce_scatter(schedule, sum, ins, out, false);
  }
}

void transcribe(const mpi::Schedule& schedule, Trace& trace) {
  using Kind = mpi::Schedule::Kind;
  for (const mpi::Schedule::Step& step : schedule.steps()) {
    switch (step.kind) {
      case Kind::send: trace.send(step.peer, step.data.bytes()); break;
      case Kind::recv: trace.recv(step.peer, step.data.bytes()); break;
      case Kind::copy: trace.copy(step.source.bytes()); break;
      case Kind::reduce: trace.reduce(step.data.bytes()); break;
      case Kind::fence: trace.fence(step.peer); break;
      case Kind::action:  // Without a segment, an action only packs or unpacks.
        trace.fence();
        trace.copy(step.data.bytes());
        break;
    }
  }
  trace.fence();
}

}  // namespace

Footprint plan_library(const Case& given, int rank, Trace& trace) {
  mpi::Vci vci;
  vci.queue = stand_in_queue();
  mpi::runtime.vcis = {&vci, 1};
  mpi::runtime.nodes = NodeLayout::blocks(given.machine.ranks, given.machine.per_node);
  const std::int64_t at_first = heap::bytes();
  mpi::create_predefined_communicators(rank, given.machine.ranks);
  const std::int64_t with_communicators = heap::bytes();
  // Deleted rather than kept as a spare, so that each rank starts with nothing.
  const std::unique_ptr<mpi::Schedule> schedule{mpi::Schedule::open(*mpi::world).release()};
  // Planning fills some arrays that have an item for each rank.
  heap::leave_unbacked_from(std::max(128 * given.machine.ranks, 256 << 10));
  plan_case(*schedule, given);
  heap::leave_unbacked_from(SIZE_MAX);
  const Footprint footprint{with_communicators - at_first, heap::bytes() - with_communicators};
  transcribe(*schedule, trace);
  mpi::free_predefined_communicators();
  mpi::runtime.vcis = {};
  return footprint;
}

}  // namespace tagwire::scale
