// The collectives by a given method, and what their algorithms share. A plan in algorithms.hpp
// tries the node's segment, and then calls one of these with the cost model's choice.
#pragma once

#include <array>

#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/cost_model.hpp"

namespace tagwire::mpi {

// Each has the algorithms that it names, and by_nodes. That needs Shape::has_levels and, except in
// the first two and in a reduce or allreduce that commutes, consecutive ranks.

/// Bruck, which without data is called dissemination.
void barrier_by(const Method& method, Schedule& schedule);
/// Tree, pipeline, scatter_allgather.
void bcast_by(const Method& method, Schedule& schedule, const Elements& data, int root);
/// Tree, direct.
void gather_by(const Method& method, Schedule& schedule, const Elements& mine, const Parts& all,
               int root);
void scatter_by(const Method& method, Schedule& schedule, const Elements& mine, const Parts& all,
                int root);
/// Bruck, ring. By nodes, parts must be of one length.
void allgather_by(const Method& method, Schedule& schedule, const Elements& mine, const Parts& all);
/// Bruck, direct. By nodes, all must have as many ranks.
void alltoall_by(const Method& method, Schedule& schedule, const Parts& outgoing,
                 const Parts& incoming);
/// Tree, halving, direct, and if the operation commutes ring and pipeline. A chain to the first
/// rank keeps rank order too.
void reduce_by(const Method& method, Schedule& schedule, const Operation& operation,
               const Elements& mine, const Elements& result, int root);
/// Doubling, halving, direct, and if the operation commutes ring.
void allreduce_by(const Method& method, Schedule& schedule, const Operation& operation,
                  const Elements& mine, const Elements& result);
/// The same. `result` may be the rank's own part of the input, and must overlap no other.
void reduce_scatter_by(const Method& method, Schedule& schedule, const Operation& operation,
                       const Runs& input, const Elements& result);
/// Doubling, pipeline.
void scan_by(const Method& method, Schedule& schedule, const Operation& operation,
             const Elements& mine, const Elements& result, bool inclusive);

inline constexpr int nobody = -1;

// Phases of other collectives, in one level. Away from the root, `all` only gives lengths.
void gather_runs(Schedule& schedule, const Elements& mine, const Runs& all, int root);
void scatter_runs(Schedule& schedule, const Elements& mine, const Runs& all, int root);
/// Each rank has its own part in place. The rank `complete`, if any, has all and is sent none.
void allgather_runs(Schedule& schedule, const Runs& all, int complete = nobody);

/// A team that is not a node's is taken to have one rank on each.
inline Shape shape_of(const Schedule& schedule) {
  const Communicator& comm = schedule.communicator();
  if (comm.within_one_node() || schedule.is_whole_node()) return Shape::one_node(schedule.size());
  const Nodes* nodes = schedule.whole() ? comm.nodes() : nullptr;
  if (nodes == nullptr) return Shape::one_per_node(schedule.size());
  return {schedule.size(), nodes->count(), nodes->largest(), nodes->consecutive(), true};
}

/// So few ranks gain little from a choice. Without one, their broadcasts, gathers and scatters work
/// even if they disagree on the length.
inline bool are_few(const Schedule& schedule) { return schedule.communicator().size() <= 4; }
/// These gain a little more, and go without a choice for a range of lengths.
inline bool are_few_or_close(const Schedule& schedule) {
  return schedule.communicator().size() < 16 || schedule.communicator().within_one_node();
}

/// Where ranks take turns on the cores, each round of an algorithm costs a turn of every rank. It
/// is then quickest for all to talk to the first, as long as the `bytes` of each are few.
inline bool best_through_first(const Schedule& schedule, std::size_t bytes) {
  return schedule.communicator().crowded() && schedule.size() > 2 && bytes <= 1024;
}

/// The two levels of a collective: within each node, and between a leader from each.
class Levels {
 public:
  /// `root` leads its node, and the first rank each of the others.
  explicit Levels(Schedule& schedule, int root = 0)
      : nodes(*schedule.communicator().nodes()),
        root_node(nodes.node_of(root)),
        local_leader(root_node == nodes.own ? nodes.local.place_of(root) : 0),
        leads(nodes.local[local_leader] == schedule.rank()),
        schedule_(schedule),
        root_(root) {}

  void within_node(const auto& plan) const { schedule_.among(nodes.local, plan); }
  void among_leaders(const auto& plan) const {
    if (leads) schedule_.among(nodes.firsts(), plan, {root_node, root_});
  }

  const Nodes& nodes;
  int root_node;
  int local_leader;  ///< Its place in `nodes.local`.
  bool leads;

 private:
  Schedule& schedule_;
  int root_;
};

inline constexpr int max_window = 16;

/// Plans `count` steps of which `window` are under way at a time. `end(i)` follows once all
/// transfers up to those of `begin(i)` have finished. So the sends of `end(i)` have finished at
/// `end(i + window)`, and their memory is free for `begin(i + 2 * window)`.
template <class Begin, class End>
void slide(Schedule& schedule, int count, int window, const Begin& begin, const End& end) {
  std::array<std::uint32_t, max_window> marks;
  for (int i = -std::min(window, count), next = 0; i < count; ++i) {
    if (i >= 0) {
      schedule.fence(schedule.transfers_planned() - marks[i % window]);
      end(i);
    }
    if (next == count) continue;
    begin(next);
    marks[next++ % window] = schedule.transfers_planned();
  }
}

/// Plans `count` steps that depend on nothing, with at most `window` under way. That is at least
/// four, and moves on by quarters. The last of the steps are not waited for.
template <class Step>
void for_each_in_window(Schedule& schedule, int count, int window, const Step& step) {
  std::array<std::uint32_t, 4> marks;
  for (int i = 0, batch = 0; i < count; ++batch) {
    if (batch >= 4) schedule.fence(schedule.transfers_planned() - marks[batch % 4]);
    for (const int end = std::min(i + window / 4, count); i < end; ++i) step(i);
    marks[batch % 4] = schedule.transfers_planned();
  }
}

/// A buffer cut for a pipeline, between elements.
class PipelinePieces {
 public:
  PipelinePieces(const Elements& data, std::size_t bytes)
      : total_(data.count()),
        each_(std::max<std::size_t>(bytes / std::max<std::size_t>(data.type().size, 1), 1)) {}

  [[nodiscard]] int count() const { return static_cast<int>((total_ + each_ - 1) / each_); }
  /// `data` may be any buffer of as many elements.
  [[nodiscard]] Elements of(const Elements& data, int index) const {
    return data.slice(index * each_, std::min(each_, total_ - index * each_));
  }

 private:
  std::size_t total_;
  std::size_t each_;
};

}  // namespace tagwire::mpi
