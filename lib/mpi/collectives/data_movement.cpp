// The collectives that move data without combining it.
#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/shared/shared_plan.hpp"
#include "lib/mpi/collectives/tree.hpp"
#include "lib/mpi/communicators/topology.hpp"

namespace tagwire::mpi {
namespace {

// Logarithmic algorithms forward data, and so pay only while a message's fixed cost dominates.
constexpr int min_ranks_to_forward = 5;
constexpr std::size_t max_forwarded_part = 1024;
constexpr std::size_t max_forwarded_alltoall_part = 128;
constexpr std::size_t min_scattered_bcast_part = std::size_t{32} << 10;
/// Bounds the requests that an all-to-all has in flight.
constexpr int alltoall_batch = 16;

constexpr int nobody = -1;

bool worth_forwarding(const Schedule& schedule, std::size_t part_bytes, std::size_t limit) {
  return schedule.size() >= min_ranks_to_forward && part_bytes <= limit;
}

/// Packed parts of one length, for a run of ranks.
class Staging {
 public:
  Staging(Schedule& schedule, int first, int ranks, std::size_t part_bytes)
      : memory_(schedule.scratch_bytes(ranks * part_bytes)), first_(first), bytes_(part_bytes) {}

  [[nodiscard]] Elements run(int first, int ranks) const {
    return memory_.slice((first - first_) * bytes_, ranks * bytes_);
  }
  [[nodiscard]] Elements of(const Subtree& tree) const { return run(tree.first, tree.ranks); }
  [[nodiscard]] Elements operator[](int rank) const { return run(rank, 1); }

 private:
  Elements memory_;
  int first_;
  std::size_t bytes_;
};

/// Receives this rank's share from its parent, and passes on each child's, the farthest first.
template <class ShareOf>
void descend(Schedule& schedule, const Tree& tree, const ShareOf& share_of) {
  if (!tree.is_root()) {
    schedule.recv(tree.parent(), share_of(tree.own()));
    schedule.fence();
  }
  for (auto left = tree.children(); !left.empty(); left = left.first(left.size() - 1)) {
    schedule.send(left.back().leader, share_of(left.back()));
  }
}

/// Passes each part round the ring. The rank `complete`, if any, has all parts and is sent none.
void ring_allgather(Schedule& schedule, const Elements& mine, const Parts& all, int complete) {
  const int next = schedule.neighbour(1);
  for (int step = 0; step < schedule.size() - 1; ++step) {
    if (next != complete) schedule.send(next, step == 0 ? mine : all[schedule.neighbour(-step)]);
    if (schedule.rank() == complete) continue;
    schedule.recv(schedule.neighbour(-1), all[schedule.neighbour(-step - 1)]);
    if (step == 0) schedule.copy(mine, all[schedule.rank()]);
    schedule.fence();
  }
}

/// Bruck's algorithm: each round doubles the run of parts, from its own upwards, that a rank holds.
void bruck_allgather(Schedule& schedule, const Elements& mine, const Parts& all,
                     std::size_t total_bytes) {
  const int size = schedule.size();
  const Elements packed = schedule.scratch_bytes(total_bytes);
  const auto bytes_of_first = [&](int parts) {
    std::size_t bytes = 0;
    for (int i = 0; i < parts; ++i) bytes += all[schedule.neighbour(i)].bytes();
    return bytes;
  };
  schedule.copy(mine, packed.slice(0, bytes_of_first(1)));
  for (int held = 1; held < size; held *= 2) {
    const int parts = std::min(held, size - held);
    const std::size_t end = bytes_of_first(held);
    schedule.send(schedule.neighbour(-held), packed.slice(0, bytes_of_first(parts)));
    schedule.recv(schedule.neighbour(held), packed.slice(end, bytes_of_first(held + parts) - end));
    schedule.fence();
  }
  std::size_t offset = 0;
  for (int i = 0; i < size; ++i) {
    const Elements part = all[schedule.neighbour(i)];
    schedule.copy(packed.slice(offset, part.bytes()), part);
    offset += part.bytes();
  }
}

/// Cuts at bytes, since ranks may describe the same data with different types.
void scatter_then_allgather(Schedule& schedule, const Elements& data, int root) {
  const Elements bytes = data.contiguous() ? Elements::of_bytes(data.data(), data.bytes())
                                           : schedule.scratch_bytes(data.bytes());
  const Parts parts = Parts::dividing(bytes, schedule.size());
  const Elements mine = parts[schedule.rank()];
  if (schedule.rank() == root && !data.contiguous()) schedule.copy(data, bytes);
  plan_scatterv(schedule, mine, parts, root);
  schedule.fence();
  ring_allgather(schedule, mine, parts, root);
  if (schedule.rank() != root && !data.contiguous()) schedule.copy(bytes, data);
}

/// Bruck's algorithm: a part that must go `d` ranks further makes one hop for each bit of `d`.
void bruck_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming) {
  const int size = schedule.size();
  const std::size_t bytes = incoming[0].bytes();
  const Staging by_distance{schedule, 0, size, bytes};
  const Staging leaving{schedule, 0, size / 2, bytes};
  const Staging arriving{schedule, 0, size / 2, bytes};
  for (int d = 0; d < size; ++d) schedule.copy(outgoing[schedule.neighbour(d)], by_distance[d]);
  for (int hop = 1; hop < size; hop *= 2) {
    const auto for_each_bruck_run = [&](const auto& visit) {
      int packed = 0;
      for (int d = hop; d < size; d += 2 * hop) {
        const int parts = std::min(hop, size - d);
        visit(by_distance.run(d, parts), packed, parts);
        packed += parts;
      }
      return packed;
    };
    const int moved = for_each_bruck_run([&](const Elements& run, int at, int parts) {
      schedule.copy(run, leaving.run(at, parts));
    });
    schedule.send(schedule.neighbour(hop), leaving.run(0, moved));
    schedule.recv(schedule.neighbour(-hop), arriving.run(0, moved));
    schedule.fence();
    for_each_bruck_run([&](const Elements& run, int at, int parts) {
      schedule.copy(arriving.run(at, parts), run);
    });
  }
  for (int d = 0; d < size; ++d) schedule.copy(by_distance[d], incoming[schedule.neighbour(-d)]);
}

/// In round r, ranks whose sum is r modulo the size swap parts, through room for just one.
void pairwise_alltoall_in_place(Schedule& schedule, const Parts& parts) {
  const int size = schedule.size();
  std::size_t longest = 0;
  for (int peer = 0; peer < size; ++peer) longest = std::max(longest, parts[peer].bytes());
  const Elements room = schedule.scratch_bytes(longest);
  for (int round = 0; round < size; ++round) {
    const int peer = (round + size - schedule.rank()) % size;
    if (peer == schedule.rank()) continue;
    const Elements saved = room.slice(0, parts[peer].bytes());
    schedule.copy(parts[peer], saved);
    schedule.send(peer, saved);
    schedule.recv(peer, parts[peer]);
    schedule.fence();
  }
}

/// Each node gathers its run of parts, the leaders swap runs, and each node gets the whole.
void allgather_by_nodes(Schedule& schedule, const Levels& levels, const Elements& mine,
                        const Parts& all) {
  const Elements first = all[0];
  const auto run = [&](int from, int ranks) {
    return first.slice(from * first.count(), ranks * first.count());
  };
  std::vector<Elements> runs;
  runs.reserve(levels.nodes.count());
  for (int node = 0; node < levels.nodes.count(); ++node) {
    runs.push_back(run(levels.nodes.firsts()[node], levels.nodes.size_of(node)));
  }
  const Elements whole = run(0, schedule.size());
  const Ranks& local = levels.nodes.local;
  schedule.among(local,
                 [&] { plan_gather(schedule, mine, Parts::repeating(all[local.front()]), 0); });
  levels.among_leaders(
      schedule, [&] { plan_allgatherv(schedule, runs[schedule.rank()], Parts::listed(runs)); });
  schedule.among(local, [&] { plan_bcast(schedule, whole, 0); });
}

/// The packed parts of a gather or a scatter that goes by nodes. The root has them all, and another
/// leader those of its node.
class NodeRuns {
 public:
  NodeRuns(Schedule& schedule, const Levels& levels, std::size_t part_bytes, bool is_root)
      : first_local_(levels.nodes.local.front()),
        local_ranks_(levels.nodes.local.size()),
        staging_(schedule, is_root ? 0 : first_local_, is_root ? schedule.size() : local_ranks_,
                 part_bytes),
        even_(levels.nodes.even()) {
    for (int node = 0; is_root && node < levels.nodes.count(); ++node)
      runs_.push_back(staging_.run(levels.nodes.firsts()[node], levels.nodes.size_of(node)));
  }

  [[nodiscard]] Elements part(int rank) const { return staging_[rank]; }
  [[nodiscard]] Parts local_parts() const { return Parts::repeating(staging_[first_local_]); }
  [[nodiscard]] Elements local_run() const { return staging_.run(first_local_, local_ranks_); }
  /// Whether all nodes have as many ranks.
  [[nodiscard]] bool even() const { return even_; }
  /// At the root.
  [[nodiscard]] Parts runs() const { return Parts::listed(runs_); }

 private:
  int first_local_;
  int local_ranks_;
  Staging staging_;
  bool even_;
  std::vector<Elements> runs_;
};

/// Going by nodes forwards the data, and needs a run of ranks on each.
std::optional<Levels> levels_for_parts(const Schedule& schedule, std::size_t part_bytes, int root) {
  auto levels = part_bytes <= max_forwarded_part ? Levels::of(schedule, root) : std::nullopt;
  return levels && levels->nodes.consecutive() ? levels : std::nullopt;
}

void gather_by_nodes(Schedule& schedule, const Levels& levels, const Elements& mine,
                     const Parts& all, int root) {
  const bool is_root = schedule.rank() == root;
  const NodeRuns runs{schedule, levels, is_root ? all[root].bytes() : mine.bytes(), is_root};
  schedule.among(levels.nodes.local,
                 [&] { plan_gather(schedule, mine, runs.local_parts(), levels.local_leader); });
  levels.among_leaders(schedule, [&] {
    (runs.even() ? plan_gather : plan_gatherv)(schedule, runs.local_run(), runs.runs(),
                                               levels.root_leader);
  });
  for (int rank = 0; is_root && rank < schedule.size(); ++rank) {
    schedule.copy(runs.part(rank), all[rank]);
  }
}

void scatter_by_nodes(Schedule& schedule, const Levels& levels, const Elements& mine,
                      const Parts& all, int root) {
  const bool is_root = schedule.rank() == root;
  const NodeRuns runs{schedule, levels, is_root ? all[root].bytes() : mine.bytes(), is_root};
  for (int rank = 0; is_root && rank < schedule.size(); ++rank) {
    schedule.copy(all[rank], runs.part(rank));
  }
  levels.among_leaders(schedule, [&] {
    (runs.even() ? plan_scatter : plan_scatterv)(schedule, runs.local_run(), runs.runs(),
                                                 levels.root_leader);
  });
  // In place, the root's own part must not be written.
  const Elements room = is_root ? runs.part(root) : mine;
  schedule.among(levels.nodes.local,
                 [&] { plan_scatter(schedule, room, runs.local_parts(), levels.local_leader); });
  if (is_root) schedule.copy(all[root], mine);
}

/// Swaps parts with each other rank that `wanted` accepts.
template <class Wanted>
void direct_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming,
                     const Wanted& wanted) {
  for (int distance = 1; distance < schedule.size(); ++distance) {
    const int to = schedule.neighbour(distance);
    const int from = schedule.neighbour(-distance);
    if (wanted(to)) schedule.send(to, outgoing[to]);
    if (wanted(from)) schedule.recv(from, incoming[from]);
    if (distance % alltoall_batch == 0) schedule.fence();
  }
}

/// The parts that stay on a node are an all-to-all of their own.
void alltoall_by_nodes(Schedule& schedule, const Nodes& nodes, const Parts& outgoing,
                       const Parts& incoming) {
  const int first = nodes.local.front();
  schedule.among(nodes.local, [&] {
    plan_alltoall(schedule, Parts::repeating(outgoing[first]), Parts::repeating(incoming[first]));
  });
  direct_alltoall(schedule, outgoing, incoming,
                  [&](int rank) { return !nodes.local.contains(rank); });
}

}  // namespace

std::optional<Levels> Levels::of(const Schedule& schedule, int root) {
  const Nodes* nodes = schedule.whole() ? schedule.communicator().nodes() : nullptr;
  if (nodes == nullptr) return std::nullopt;
  return Levels{*nodes, root, std::max(nodes->local.place_of(root), 0), nodes->node_of(root)};
}

// Dissemination: after round k a rank has heard, at some remove, from the 2^k before it.
void plan_barrier(Schedule& schedule) {
  const Elements nothing = Elements::of_bytes(nullptr, 0);
  if (const auto levels = Levels::of(schedule)) {
    schedule.among(levels->nodes.local,
                   [&] { plan_gather(schedule, nothing, Parts::repeating(nothing), 0); });
    levels->among_leaders(schedule, [&] { plan_barrier(schedule); });
    return schedule.among(levels->nodes.local, [&] { plan_bcast(schedule, nothing, 0); });
  }
  SharedPlan shared{schedule};
  if (shared.barrier()) return;
  if (best_through_first(schedule, 0)) {
    plan_gatherv(schedule, nothing, Parts::same(nothing), 0);
    schedule.fence();
    return plan_scatterv(schedule, nothing, Parts::same(nothing), 0);
  }
  for (int distance = 1; distance < schedule.size(); distance *= 2) {
    schedule.send(schedule.neighbour(distance), nothing);
    schedule.recv(schedule.neighbour(-distance), nothing);
    schedule.fence();
  }
}

void plan_bcast(Schedule& schedule, const Elements& data, int root) {
  if (const auto levels = Levels::of(schedule, root)) {
    levels->among_leaders(schedule, [&] { plan_bcast(schedule, data, levels->root_leader); });
    return schedule.among(levels->nodes.local,
                          [&] { plan_bcast(schedule, data, levels->local_leader); });
  }
  SharedPlan shared{schedule};
  if (shared.bcast(data, root)) return;
  // Up to four ranks the tree has two levels, and so moves the data no more often.
  if (schedule.size() > 4 && data.bytes() >= min_scattered_bcast_part * schedule.size()) {
    return scatter_then_allgather(schedule, data, root);
  }
  plan_tree_bcast(schedule, data, root);
}

void plan_tree_bcast(Schedule& schedule, const Elements& data, int root) {
  descend(schedule, Tree{schedule.rank(), schedule.size(), root},
          [&](const Subtree&) { return data; });
}

void plan_gather(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  const std::size_t bytes = schedule.rank() == root ? all[root].bytes() : mine.bytes();
  if (const auto levels = levels_for_parts(schedule, bytes, root)) {
    return gather_by_nodes(schedule, *levels, mine, all, root);
  }
  SharedPlan shared{schedule};
  if (shared.gather(mine, all, root)) return;
  if (!worth_forwarding(schedule, bytes, max_forwarded_part)) {
    return plan_gatherv(schedule, mine, all, root);
  }
  const Tree tree{schedule.rank(), schedule.size(), root};
  const Staging staging{schedule, tree.own().first, tree.own().ranks, bytes};
  for (const Subtree& child : tree.children()) schedule.recv(child.leader, staging.of(child));
  schedule.copy(mine, staging[schedule.rank()]);
  schedule.fence();
  if (!tree.is_root()) return schedule.send(tree.parent(), staging.of(tree.own()));
  for (int rank = 0; rank < schedule.size(); ++rank) schedule.copy(staging[rank], all[rank]);
}

void plan_gatherv(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  if (schedule.rank() != root) return schedule.send(root, mine);
  for (int distance = 1; distance < schedule.size(); ++distance) {
    schedule.recv(schedule.neighbour(distance), all[schedule.neighbour(distance)]);
  }
  schedule.copy(mine, all[root]);
}

void plan_scatter(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  const std::size_t bytes = schedule.rank() == root ? all[root].bytes() : mine.bytes();
  if (const auto levels = levels_for_parts(schedule, bytes, root)) {
    return scatter_by_nodes(schedule, *levels, mine, all, root);
  }
  SharedPlan shared{schedule};
  if (shared.scatter(mine, all, root)) return;
  if (!worth_forwarding(schedule, bytes, max_forwarded_part)) {
    return plan_scatterv(schedule, mine, all, root);
  }
  const Tree tree{schedule.rank(), schedule.size(), root};
  const Staging staging{schedule, tree.own().first, tree.own().ranks, bytes};
  if (tree.is_root()) {
    for (int rank = 0; rank < schedule.size(); ++rank) schedule.copy(all[rank], staging[rank]);
  }
  descend(schedule, tree, [&](const Subtree& subtree) { return staging.of(subtree); });
  schedule.copy(tree.is_root() ? all[root] : staging[schedule.rank()], mine);
}

void plan_scatterv(Schedule& schedule, const Elements& mine, const Parts& all, int root) {
  if (schedule.rank() != root) return schedule.recv(root, mine);
  for (int distance = 1; distance < schedule.size(); ++distance) {
    schedule.send(schedule.neighbour(distance), all[schedule.neighbour(distance)]);
  }
  schedule.copy(all[root], mine);
}

void plan_allgather(Schedule& schedule, const Elements& mine, const Parts& all) {
  const auto levels = Levels::of(schedule);
  if (levels && levels->nodes.consecutive())
    return allgather_by_nodes(schedule, *levels, mine, all);
  plan_allgatherv(schedule, mine, all);
}

void plan_allgatherv(Schedule& schedule, const Elements& mine, const Parts& all) {
  if (schedule.size() == 1) return schedule.copy(mine, all[0]);
  SharedPlan shared{schedule};
  if (shared.allgather(mine, all)) return;
  std::size_t total = 0;
  for (int rank = 0; rank < schedule.size(); ++rank) total += all[rank].bytes();
  if (worth_forwarding(schedule, total, max_forwarded_part * schedule.size())) {
    return bruck_allgather(schedule, mine, all, total);
  }
  ring_allgather(schedule, mine, all, nobody);
}

void plan_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming) {
  SharedPlan shared{schedule};
  if (shared.alltoall(outgoing, incoming)) return;
  if (worth_forwarding(schedule, incoming[0].bytes(), max_forwarded_alltoall_part)) {
    return bruck_alltoall(schedule, outgoing, incoming);
  }
  const auto levels = &outgoing != &incoming ? Levels::of(schedule) : std::nullopt;
  if (levels && levels->nodes.consecutive()) {
    return alltoall_by_nodes(schedule, levels->nodes, outgoing, incoming);
  }
  plan_alltoallv(schedule, outgoing, incoming);
}

void plan_alltoallv(Schedule& schedule, const Parts& outgoing, const Parts& incoming) {
  if (&outgoing == &incoming) return pairwise_alltoall_in_place(schedule, incoming);
  direct_alltoall(schedule, outgoing, incoming, [](int /*rank*/) { return true; });
  schedule.copy(outgoing[schedule.rank()], incoming[schedule.rank()]);
}

void plan_neighbor_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming) {
  const Topology& topology = *schedule.communicator().topology;
  for (int i = 0; i < std::ssize(topology.destinations); ++i) {
    if (topology.destinations[i] != MPI_PROC_NULL)
      schedule.send(topology.destinations[i], outgoing[i]);
  }
  for (int i = 0; i < std::ssize(topology.sources); ++i) {
    // If one rank is both neighbours in a dimension, what it sends downwards comes from above.
    const int from = topology.kind == MPI_CART ? i ^ 1 : i;
    if (topology.sources[from] != MPI_PROC_NULL)
      schedule.recv(topology.sources[from], incoming[from]);
  }
}

}  // namespace tagwire::mpi
