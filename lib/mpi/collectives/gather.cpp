// Gathers and scatters.
#include "lib/mpi/collectives/methods.hpp"
#include "lib/mpi/collectives/shared/shared_plan.hpp"
#include "lib/mpi/collectives/tree.hpp"

namespace tagwire::mpi {
namespace {

/// The direct algorithm is the tree of one level.
Tree tree_for(const Method& method, const Schedule& schedule, int root) {
  const int radix = method.algorithm == Algorithm::tree
                        ? method.radix
                        : 2 * std::bit_floor(static_cast<unsigned>(schedule.size()));
  return {schedule.rank(), schedule.size(), root, radix};
}

void tree_gather(Schedule& schedule, const Tree& tree, const Elements& mine, const Runs& all) {
  const Subtree own = tree.own();
  if (own.ranks == 1 && !tree.is_root()) return schedule.send(tree.parent(), mine);
  const Runs held = tree.is_root() ? all : all.packed(schedule, own.first, own.ranks);
  tree.for_each_child([&](const Subtree& child) {
    schedule.recv(child.leader, held.run(child.first, child.ranks));
  });
  schedule.copy(mine, held[schedule.rank()]);
  if (tree.is_root()) return;
  schedule.fence();
  schedule.send(tree.parent(), held.run(own.first, own.ranks));
}

void tree_scatter(Schedule& schedule, const Tree& tree, const Elements& mine, const Runs& all) {
  const Subtree own = tree.own();
  if (own.ranks == 1 && !tree.is_root()) return schedule.recv(tree.parent(), mine);
  const Runs held = tree.is_root() ? all : all.packed(schedule, own.first, own.ranks);
  if (!tree.is_root()) {
    schedule.recv(tree.parent(), held.run(own.first, own.ranks));
    schedule.fence();
  }
  tree.for_each_child([&](const Subtree& child) {
    schedule.send(child.leader, held.run(child.first, child.ranks));
  });
  schedule.copy(held[schedule.rank()], mine);
}

Method choose_for_runs(Collective collective, Schedule& schedule, const Runs& all) {
  return schedule.choose(
      {collective, shape_of(schedule).flat(), all.run(0, schedule.size()).bytes()});
}

/// The root's parts, or elsewhere some of the same lengths.
Runs runs_at(const Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  return Runs{schedule.rank() == root ? all : Parts::repeating(mine)};
}

Method choose_for_parts(Collective collective, Schedule& schedule, const Elements& mine,
                        const Parts& all, int root) {
  if (are_few(schedule)) return {Algorithm::direct};
  const std::size_t part = schedule.rank() == root ? all[root].bytes() : mine.bytes();
  if (are_few_or_close(schedule) && part > 1024) return {Algorithm::direct};
  return schedule.choose({collective, shape_of(schedule), part * schedule.size()});
}

/// Where a leader has the parts of its node.
struct NodeParts {
  NodeParts(Schedule& schedule, const Levels& levels, const Runs& all, int root) {
    const Ranks& local = levels.nodes.local;
    const bool stages = levels.leads && schedule.rank() != root;
    const Runs held = stages ? all.packed(schedule, local.front(), local.size()) : all;
    each = Parts::repeating(held[local.front()]);
    whole = held.run(local.front(), local.size());
  }

  Parts each;
  Elements whole;
};

}  // namespace

void gather_runs(Schedule& schedule, const Elements& mine, const Runs& all, int root) {
  const Method method = choose_for_runs(Collective::gather, schedule, all);
  tree_gather(schedule, tree_for(method, schedule, root), mine, all);
}

void scatter_runs(Schedule& schedule, const Elements& mine, const Runs& all, int root) {
  const Method method = choose_for_runs(Collective::scatter, schedule, all);
  tree_scatter(schedule, tree_for(method, schedule, root), mine, all);
}

void gather_by(const Method& method, Schedule& schedule, const Elements& mine, const Parts& all,
               int root) {
  if (method.algorithm == Algorithm::direct) return plan_gatherv(schedule, mine, all, root);
  const Runs runs = runs_at(schedule, mine, all, root);
  if (method.algorithm == Algorithm::tree) {
    return tree_gather(schedule, tree_for(method, schedule, root), mine, runs);
  }
  const Levels levels{schedule, root};
  const NodeParts node{schedule, levels, runs, root};
  levels.within_node([&] { plan_gather(schedule, mine, node.each, levels.local_leader); });
  levels.among_leaders(
      [&] { gather_runs(schedule, node.whole, runs.by_node(levels.nodes), levels.root_node); });
}

void scatter_by(const Method& method, Schedule& schedule, const Elements& mine, const Parts& all,
                int root) {
  if (method.algorithm == Algorithm::direct) return plan_scatterv(schedule, mine, all, root);
  const Runs runs = runs_at(schedule, mine, all, root);
  if (method.algorithm == Algorithm::tree) {
    return tree_scatter(schedule, tree_for(method, schedule, root), mine, runs);
  }
  const Levels levels{schedule, root};
  const NodeParts node{schedule, levels, runs, root};
  levels.among_leaders(
      [&] { scatter_runs(schedule, node.whole, runs.by_node(levels.nodes), levels.root_node); });
  levels.within_node([&] { plan_scatter(schedule, mine, node.each, levels.local_leader); });
}

void plan_gather(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  SharedPlan shared{schedule};
  if (shared.gather(mine, all, root)) return;
  gather_by(choose_for_parts(Collective::gather, schedule, mine, all, root), schedule, mine, all,
            root);
}

void plan_scatter(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  SharedPlan shared{schedule};
  if (shared.scatter(mine, all, root)) return;
  scatter_by(choose_for_parts(Collective::scatter, schedule, mine, all, root), schedule, mine, all,
             root);
}

void plan_gatherv(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  if (schedule.rank() != root) return schedule.send(root, mine);
  for (int distance = 1; distance < schedule.size(); ++distance) {
    schedule.recv(schedule.neighbour(distance), all[schedule.neighbour(distance)]);
  }
  schedule.copy(mine, all[root]);
}

void plan_scatterv(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  if (schedule.rank() != root) return schedule.recv(root, mine);
  for (int distance = 1; distance < schedule.size(); ++distance) {
    schedule.send(schedule.neighbour(distance), all[schedule.neighbour(distance)]);
  }
  schedule.copy(all[root], mine);
}

}  // namespace tagwire::mpi
