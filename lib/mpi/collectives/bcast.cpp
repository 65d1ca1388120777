// Barriers and broadcasts.
#include "lib/mpi/collectives/methods.hpp"
#include "lib/mpi/collectives/shared/shared_plan.hpp"
#include "lib/mpi/collectives/tree.hpp"

namespace tagwire::mpi {
namespace {

/// After round k a rank has heard, at some remove, from the `radix`^k before it.
void dissemination_barrier(Schedule& schedule, int radix) {
  const Elements nothing = Elements::of_bytes(nullptr, 0);
  for (int width = 1; width < schedule.size(); width *= radix) {
    const int end = std::min(width * radix, schedule.size());
    for (int distance = width; distance < end; distance += width) {
      schedule.send(schedule.neighbour(distance), nothing);
      schedule.recv(schedule.neighbour(-distance), nothing);
    }
    schedule.fence();
  }
}

void tree_bcast(Schedule& schedule, int radix, const Elements& data, int root) {
  const Tree tree{schedule.rank(), schedule.size(), root, radix};
  if (!tree.is_root()) {
    schedule.recv(tree.parent(), data);
    schedule.fence();
  }
  tree.for_each_child([&](const Subtree& child) { schedule.send(child.leader, data); });
}

void pipelined_bcast(Schedule& schedule, const Method& method, const Elements& bytes, int root) {
  const PipelineTree tree{schedule.rank(), schedule.size(), root, method.radix};
  const PipelinePieces pieces{bytes, method.piece};
  const auto receive = [&](int i) {
    if (!tree.is_root()) schedule.recv(tree.parent(), pieces.of(bytes, i));
  };
  slide(schedule, pieces.count(), pipeline_window, receive, [&](int i) {
    for (int child = 0; child < tree.children(); ++child) {
      schedule.send(tree.child(child), pieces.of(bytes, i));
    }
  });
}

void scatter_then_allgather(Schedule& schedule, const Elements& bytes, int root) {
  const Runs parts{Parts::dividing(bytes, schedule.size())};
  scatter_runs(schedule, parts[schedule.rank()], parts, root);
  schedule.fence();
  allgather_runs(schedule, parts, root);
}

}  // namespace

void barrier_by(const Method& method, Schedule& schedule) {
  if (method.algorithm != Algorithm::by_nodes) return dissemination_barrier(schedule, method.radix);
  const Elements nothing = Elements::of_bytes(nullptr, 0);
  const Levels levels{schedule};
  levels.within_node([&] { plan_gather(schedule, nothing, Parts::repeating(nothing), 0); });
  levels.among_leaders([&] { plan_barrier(schedule); });
  levels.within_node([&] { plan_bcast(schedule, nothing, 0); });
}

void plan_barrier(Schedule& schedule) {
  SharedPlan shared{schedule};
  if (shared.barrier()) return;
  const Shape shape = shape_of(schedule);
  if (!best_through_first(schedule, 0)) {
    return barrier_by(schedule.choose({Collective::barrier, shape}), schedule);
  }
  if (shape.has_levels) return barrier_by({Algorithm::by_nodes}, schedule);
  const Elements nothing = Elements::of_bytes(nullptr, 0);
  plan_gatherv(schedule, nothing, Parts::same(nothing), 0);
  schedule.fence();
  plan_scatterv(schedule, nothing, Parts::same(nothing), 0);
}

void bcast_by(const Method& method, Schedule& schedule, const Elements& data, int root) {
  if (method.algorithm == Algorithm::tree) return tree_bcast(schedule, method.radix, data, root);
  if (method.algorithm == Algorithm::by_nodes) {
    const Levels levels{schedule, root};
    levels.among_leaders([&] { plan_bcast(schedule, data, levels.root_node); });
    return levels.within_node([&] { plan_bcast(schedule, data, levels.local_leader); });
  }
  // The others cut at bytes, since ranks may describe the same data with different types.
  const bool packs = !data.contiguous();
  const Elements bytes =
      packs ? schedule.scratch_bytes(data.bytes()) : Elements::of_bytes(data.data(), data.bytes());
  if (packs && schedule.rank() == root) schedule.copy(data, bytes);
  method.algorithm == Algorithm::pipeline ? pipelined_bcast(schedule, method, bytes, root)
                                          : scatter_then_allgather(schedule, bytes, root);
  if (packs && schedule.rank() != root) schedule.copy(bytes, data);
}

void plan_bcast(Schedule& schedule, const Elements& data, int root) {
  SharedPlan shared{schedule};
  if (shared.bcast(data, root)) return;
  const Shape shape = shape_of(schedule);
  // Programs get away with room that the root does not fill, so all short data goes one way.
  const std::size_t bytes_each = data.bytes() / schedule.communicator().size();
  if (are_few(schedule) || (are_few_or_close(schedule) && bytes_each < 32 << 10)) {
    return bcast_by({shape.has_levels ? Algorithm::by_nodes : Algorithm::tree}, schedule, data,
                    root);
  }
  const std::size_t bytes = data.bytes() <= 4096 ? 1024 : data.bytes();
  bcast_by(schedule.choose({Collective::bcast, shape, bytes}), schedule, data, root);
}

void plan_tree_bcast(Schedule& schedule, const Elements& data, int root) {
  tree_bcast(schedule, 2, data, root);
}

}  // namespace tagwire::mpi
