#include "tests/mpi/simulator/textbook.hpp"

#include <fmt/core.h>

#include <bit>

#include "tests/mpi/simulator/timing.hpp"

namespace tagwire::scale {
namespace {

using Length = std::int64_t;

/// A rank among the `size` that run an algorithm together, who are `stride` apart in the job.
struct Member {
  void send(int to, Length bytes) const { trace.send(in_job(to), bytes); }
  void recv(int from, Length bytes) const { trace.recv(in_job(from), bytes); }
  /// Receives an operand and combines it.
  void absorb(int from, Length bytes) const {
    recv(from, bytes);
    trace.fence();
    trace.reduce(bytes);
  }
  [[nodiscard]] int ahead(int distance) const { return (rank + distance) % size; }
  [[nodiscard]] int behind(int distance) const { return (rank + size - distance) % size; }
  [[nodiscard]] int in_job(int member) const {
    return first + (member + std::min(member, pairs)) * stride;
  }

  Trace& trace;
  int rank;
  int size;
  int first = 0;
  int stride = 1;
  int pairs = 0;  ///< The first so many also stand for the rank after them.
};

/// A buffer of `parts` parts, of which each member has `each` and the last one the rest.
struct Cut {
  /// Of `count` members, going round after the last.
  [[nodiscard]] Length run(int first, int count = 1) const {
    const int members = (parts + each - 1) / each;
    return offset(first + count) - offset(first) + offset(std::max(first + count - members, 0));
  }
  [[nodiscard]] Length offset(int member) const {
    return bytes * std::min(member * each, parts) / parts;
  }

  Length bytes;
  int parts;
  int each = 1;
};

Cut evenly(const Member& me, const Cut& cut) { return {cut.bytes, me.size}; }

// K-nomial trees. A radix of 2 is the binomial tree, and one of all the members the linear
// algorithm.

constexpr int linear = 1 << 20;

/// The most members that this one's subtree could have.
Length width_of(const Member& me, int radix) {
  Length width = 1;
  while (width < me.size && me.rank % (width * radix) == 0) width *= radix;
  return width;
}

int parent_of(const Member& me, int radix) {
  return me.rank - me.rank % (width_of(me, radix) * radix);
}

int members_from(const Member& me, int first, Length width) {
  return std::min<Length>(width, me.size - first);
}

/// Those whose subtrees have this width.
std::vector<int> children_of(const Member& me, int radix, Length width) {
  std::vector<int> children;
  const Length end = std::min<Length>(me.rank + width * radix, me.size);
  for (Length child = me.rank + width; child < end; child += width) children.push_back(child);
  return children;
}

/// `length_for` has the first member of a subtree, and their number.
void descend(const Member& me, int radix, const auto& length_for) {
  const Length own = width_of(me, radix);
  if (me.rank != 0) {
    me.recv(parent_of(me, radix), length_for(me.rank, members_from(me, me.rank, own)));
    me.trace.fence();
  }
  for (Length width = own / radix; width > 0; width /= radix) {
    for (const int child : children_of(me, radix, width)) {
      me.send(child, length_for(child, members_from(me, child, width)));
    }
  }
  me.trace.fence();
}

void tree_bcast(const Member& me, Length bytes, int radix) {
  descend(me, radix, [&](int, int) { return bytes; });
}

void tree_scatter(const Member& me, const Cut& cut, int radix) {
  descend(me, radix, [&](int first, int count) { return cut.run(first, count); });
}

void tree_gather(const Member& me, const Cut& cut, int radix) {
  const Length own = width_of(me, radix);
  for (Length width = 1; width < own; width *= radix) {
    for (const int child : children_of(me, radix, width)) {
      me.recv(child, cut.run(child, members_from(me, child, width)));
    }
  }
  me.trace.fence();
  if (me.rank != 0) me.send(parent_of(me, radix), cut.run(me.rank, members_from(me, me.rank, own)));
  me.trace.fence();
}

void tree_reduce(const Member& me, Length bytes, int radix) {
  for (Length width = 1; width < width_of(me, radix); width *= radix) {
    const std::vector<int> children = children_of(me, radix, width);
    for (const int child : children) me.recv(child, bytes);
    me.trace.fence();
    me.trace.reduce(std::ssize(children) * bytes);
  }
  if (me.rank != 0) me.send(parent_of(me, radix), bytes);
  me.trace.fence();
}

// Pipelines, with two segments under way.

enum class Flow : std::uint8_t { bcast, reduce, scan };

/// Along a tree in which each member has `arity` children, so 1 is a chain.
void pipeline(const Member& me, Length bytes, Length segment, int arity, Flow flow) {
  std::vector<int> sources;
  std::vector<int> sinks;
  if (me.rank != 0) sources.push_back((me.rank - 1) / arity);
  for (int i = 1; i <= arity && me.rank * arity + i < me.size; ++i) {
    sinks.push_back(me.rank * arity + i);
  }
  if (flow == Flow::reduce) std::swap(sources, sinks);
  const auto length_at = [&](Length offset) { return std::min(segment, bytes - offset); };
  for (const int source : sources) me.recv(source, length_at(0));
  for (Length offset = 0; offset < bytes; offset += segment) {
    const bool more = offset + segment < bytes;
    for (const int source : sources) {
      if (more) me.recv(source, length_at(offset + segment));
    }
    me.trace.fence((more ? sources.size() : 0) + (offset > 0 ? sinks.size() : 0));
    if (flow != Flow::bcast) me.trace.reduce(std::ssize(sources) * length_at(offset));
    for (const int sink : sinks) me.send(sink, length_at(offset));
  }
  me.trace.fence();
}

// Rings, and exchanges with everyone.

void ring_allgather(const Member& me, const Cut& cut) {
  for (int step = 0; step < me.size - 1; ++step) {
    me.recv(me.behind(1), cut.run(me.behind(step + 1)));
    me.send(me.ahead(1), cut.run(me.behind(step)));
    me.trace.fence();
  }
}

void ring_reduce_scatter(const Member& me, const Cut& cut) {
  for (int step = 1; step < me.size; ++step) {
    me.send(me.ahead(1), cut.run(me.behind(step)));
    me.absorb(me.behind(1), cut.run(me.behind(step + 1)));
  }
}

void pairwise_reduce_scatter(const Member& me, const Cut& cut) {
  for (int distance = 1; distance < me.size; ++distance) {
    me.send(me.ahead(distance), cut.run(me.ahead(distance)));
    me.absorb(me.behind(distance), cut.run(me.rank));
  }
}

void pairwise_alltoall(const Member& me, Length part, int at_once) {
  for (int distance = 1; distance < me.size; ++distance) {
    me.recv(me.behind(distance), part);
    me.send(me.ahead(distance), part);
    if (distance % at_once == 0) me.trace.fence();
  }
  me.trace.copy(part);
  me.trace.fence();
}

// Bruck's algorithms.

/// With no bytes, this is the dissemination barrier.
void bruck_allgather(const Member& me, const Cut& cut, int radix) {
  for (int held = 1; held < me.size; held *= radix) {
    for (int distance = held; distance < std::min(held * radix, me.size); distance += held) {
      const int count = std::min(held, me.size - distance);
      me.recv(me.ahead(distance), cut.run(me.ahead(distance), count));
      me.send(me.behind(distance), cut.run(me.rank, count));
    }
    me.trace.fence();
  }
  me.trace.copy(cut.bytes);
}

/// Each digit of the distance that a part has to go is one hop.
void bruck_alltoall(const Member& me, Length part, int radix) {
  me.trace.copy(part * me.size);
  for (int unit = 1; unit < me.size; unit *= radix) {
    const int period = unit * radix;
    Length moved = 0;
    for (int hop = unit; hop < std::min(period, me.size); hop += unit) {
      const int parts = me.size / period * unit + std::clamp(me.size % period - hop, 0, unit);
      me.recv(me.behind(hop), parts * part);
      me.trace.copy(parts * part);
      me.send(me.ahead(hop), parts * part);
      moved += parts * part;
    }
    me.trace.fence();
    me.trace.copy(moved);
  }
  me.trace.copy(part * me.size);
}

// Recursive doubling and halving.

/// Runs `body` among a power of two. Each other member first gives its operand to its neighbour,
/// and at the end gets `returned` bytes from it, if any.
void among_power_of_two(const Member& me, Length bytes, Length returned, const auto& body) {
  Member player = me;
  player.size = std::bit_floor(static_cast<unsigned>(me.size));
  player.pairs = me.size - player.size;
  const bool paired = me.rank < 2 * player.pairs;
  player.rank = paired ? me.rank / 2 : me.rank - player.pairs;
  const bool plays = !paired || me.rank % 2 == 0;
  if (paired) plays ? me.absorb(me.rank + 1, bytes) : me.send(me.rank - 1, bytes);
  if (plays) body(player);
  if (paired && returned > 0)
    plays ? me.send(me.rank + 1, returned) : me.recv(me.rank - 1, returned);
  me.trace.fence();
}

void doubling_allreduce(const Member& me, Length bytes) {
  for (int bit = 1; bit < me.size; bit *= 2) {
    me.send(me.rank ^ bit, bytes);
    me.absorb(me.rank ^ bit, bytes);
  }
}

/// Only if the far half goes first does each member end with the part of its own number.
enum class First : std::uint8_t { near, far };

int partner_for(const Member& me, int share, First first) {
  return me.rank ^ (first == First::near ? share / 2 : me.size / share);
}

void halving(const Member& me, Length bytes, First first) {
  for (int share = 2; share <= me.size; share *= 2) {
    me.send(partner_for(me, share, first), bytes / share);
    me.absorb(partner_for(me, share, first), bytes / share);
  }
}

/// Undoes halving().
void doubling(const Member& me, Length bytes, First first) {
  for (int share = me.size; share >= 2; share /= 2) {
    me.recv(partner_for(me, share, first), bytes / share);
    me.send(partner_for(me, share, first), bytes / share);
    me.trace.fence();
  }
}

/// The same towards the first member only, after the near half has gone first.
void gather_halves(const Member& me, Length bytes) {
  for (int share = me.size; share >= 2; share /= 2) {
    const int partner = partner_for(me, share, First::near);
    if (partner < me.rank) return me.send(partner, bytes / share);
    me.recv(partner, bytes / share);
    me.trace.fence();
  }
}

// Scans.

void doubling_scan(const Member& me, Length bytes) {
  for (int distance = 1; distance < me.size; distance *= 2) {
    if (me.rank + distance < me.size) me.send(me.rank + distance, bytes);
    if (me.rank >= distance) me.absorb(me.rank - distance, bytes);
  }
  me.trace.fence();
}

/// Brent and Kung's: up a binomial tree, and down again.
void sweeping_scan(const Member& me, Length bytes) {
  const int own = 1 << std::countr_zero(me.rank + 1U);
  for (int distance = 1; distance < own; distance *= 2) me.absorb(me.rank - distance, bytes);
  if (me.rank + own < me.size) me.send(me.rank + own, bytes);
  if (me.rank >= own) me.absorb(me.rank - own, bytes);
  for (int distance = own / 2; distance > 0; distance /= 2) {
    if (me.rank + distance < me.size) me.send(me.rank + distance, bytes);
  }
  me.trace.fence();
}

// The catalogue.

using Phase = std::function<void(const Member& me, const Cut& cut)>;

struct Variant {
  std::string name;
  Phase phase;
};

class Variants {
 public:
  explicit Variants(const Case& given) : bytes_(given.bytes), part_(given.part) {
    switch (given.collective) {
      case Collective::barrier: add_barriers(); break;
      case Collective::bcast: add_bcasts(); break;
      case Collective::reduce: add_reduces(); break;
      case Collective::allreduce: add_allreduces(); break;
      case Collective::scan: add_scans(); break;
      case Collective::gather: add_trees(tree_gather); break;
      case Collective::scatter: add_trees(tree_scatter); break;
      case Collective::allgather: add_allgathers(); break;
      case Collective::alltoall: add_alltoalls(); break;
      case Collective::reduce_scatter: add_reduce_scatters(); break;
    }
  }

  std::vector<Variant> all;

 private:
  void add(std::string name, Phase phase) { all.push_back({std::move(name), std::move(phase)}); }

  void add_radices(std::string_view name, const auto& phase) {
    for (const int radix : {2, 4, 8, 16}) {
      add(fmt::format("{}, radix {}", name, radix),
          [=](const Member& me, const Cut& cut) { phase(me, cut, radix); });
    }
  }

  void add_trees(void (*tree)(const Member&, const Cut&, int)) {
    add_radices("k-nomial tree", tree);
    add("linear", [=](const Member& me, const Cut& cut) { tree(me, cut, linear); });
  }

  void add_pipelines(int arity, Flow flow) {
    constexpr Length most_segments = 1024;
    for (const Length segment : {1 << 20, 256 << 10, 64 << 10, 16 << 10}) {
      const bool is_shortest = segment == 16 << 10;
      if ((segment >= bytes_ && !is_shortest) || segment * most_segments < bytes_) continue;
      add(fmt::format("pipelined {}, {} KiB", arity == 1 ? "chain" : "binary tree", segment >> 10),
          [=](const Member& me, const Cut& cut) { pipeline(me, cut.bytes, segment, arity, flow); });
    }
  }

  void add_barriers() {
    add_radices("dissemination", bruck_allgather);
    add_gather_and_bcast();
  }

  void add_gather_and_bcast() {
    add_radices("gather and bcast", [](const Member& me, const Cut& cut, int radix) {
      tree_gather(me, cut, radix);
      tree_bcast(me, cut.bytes, radix);
    });
  }

  void add_bcasts() {
    add_trees(
        [](const Member& me, const Cut& cut, int radix) { tree_bcast(me, cut.bytes, radix); });
    add("scatter and doubling", [](const Member& me, const Cut& cut) {
      tree_scatter(me, evenly(me, cut), 2);
      if (!std::has_single_bit<unsigned>(me.size)) return bruck_allgather(me, evenly(me, cut), 2);
      doubling(me, cut.bytes, First::far);
    });
    add_pipelines(2, Flow::bcast);
    add_pipelines(1, Flow::bcast);
    add("scatter and ring", [](const Member& me, const Cut& cut) {
      tree_scatter(me, evenly(me, cut), 2);
      ring_allgather(me, evenly(me, cut));
    });
  }

  void add_reduces() {
    add_radices("k-nomial tree", [](const Member& me, const Cut& cut, int radix) {
      tree_reduce(me, cut.bytes, radix);
    });
    add("Rabenseifner", [](const Member& me, const Cut& cut) {
      among_power_of_two(me, cut.bytes, 0, [&](const Member& player) {
        halving(player, cut.bytes, First::near);
        gather_halves(player, cut.bytes);
      });
    });
    add_pipelines(2, Flow::reduce);
    add_pipelines(1, Flow::reduce);
    add("ring and gather", [](const Member& me, const Cut& cut) {
      ring_reduce_scatter(me, evenly(me, cut));
      tree_gather(me, evenly(me, cut), 2);
    });
  }

  void add_allreduces() {
    add("recursive doubling", [](const Member& me, const Cut& cut) {
      among_power_of_two(me, cut.bytes, cut.bytes,
                         [&](const Member& player) { doubling_allreduce(player, cut.bytes); });
    });
    add_radices("reduce and bcast", [](const Member& me, const Cut& cut, int radix) {
      tree_reduce(me, cut.bytes, radix);
      tree_bcast(me, cut.bytes, radix);
    });
    add("Rabenseifner", [](const Member& me, const Cut& cut) {
      among_power_of_two(me, cut.bytes, cut.bytes, [&](const Member& player) {
        halving(player, cut.bytes, First::near);
        doubling(player, cut.bytes, First::near);
      });
    });
    add("ring", [](const Member& me, const Cut& cut) {
      ring_reduce_scatter(me, evenly(me, cut));
      ring_allgather(me, evenly(me, cut));
    });
  }

  void add_scans() {
    add("recursive doubling",
        [](const Member& me, const Cut& cut) { doubling_scan(me, cut.bytes); });
    add("up and down a tree",
        [](const Member& me, const Cut& cut) { sweeping_scan(me, cut.bytes); });
    add_pipelines(1, Flow::scan);
  }

  void add_allgathers() {
    add_radices("Bruck", bruck_allgather);
    add("recursive doubling", [](const Member& me, const Cut& cut) {
      const bool fits = std::has_single_bit<unsigned>(me.size) && cut.parts % cut.each == 0;
      fits ? doubling(me, cut.bytes, First::far) : bruck_allgather(me, cut, 2);
    });
    add_gather_and_bcast();
    add("ring", ring_allgather);
  }

  void add_alltoalls() {
    add_radices("Bruck", [part = part_](const Member& me, const Cut&, int radix) {
      bruck_alltoall(me, part, radix);
    });
    for (const int at_once : {64, 16, 1}) {
      add(fmt::format("pairwise, {} at once", at_once),
          [=, part = part_](const Member& me, const Cut&) {
            pairwise_alltoall(me, part, at_once);
          });
    }
  }

  void add_reduce_scatters() {
    add("recursive halving", [](const Member& me, const Cut& cut) {
      among_power_of_two(me, cut.bytes, cut.run(me.rank | 1),
                         [&](const Member& player) { halving(player, cut.bytes, First::far); });
    });
    add_radices("reduce and scatter", [](const Member& me, const Cut& cut, int radix) {
      tree_reduce(me, cut.bytes, radix);
      tree_scatter(me, cut, radix);
    });
    add("ring", ring_reduce_scatter);
    add("pairwise", pairwise_reduce_scatter);
  }

  Length bytes_;
  Length part_;
};

/// A rank's own part has to get from one of its buffers to the other.
void copy_own_part(const Case& given, int rank, Trace& trace) {
  const bool rooted =
      given.collective == Collective::gather || given.collective == Collective::scatter;
  const bool at_first = rooted || given.collective == Collective::scan;
  if (given.collective == Collective::allgather || (at_first && rank == 0)) trace.copy(given.part);
}

/// The phase runs between the nodes' first ranks, and trees of `radix` within the nodes.
void run_by_nodes(const Case& given, const Phase& phase, int radix, int rank, Trace& trace) {
  using enum Collective;
  const Machine& machine = given.machine;
  const int first = machine.node_of(rank) * machine.per_node;
  const Member local{trace, rank - first, std::min(machine.per_node, machine.ranks - first), first};
  const Cut local_parts{given.part * local.size, local.size};
  const auto is_any = [&](auto... some) { return ((given.collective == some) || ...); };
  if (is_any(barrier, gather, allgather)) tree_gather(local, local_parts, radix);
  if (is_any(reduce, allreduce, reduce_scatter)) tree_reduce(local, given.bytes, radix);
  if (rank == first) {
    phase({trace, machine.node_of(rank), machine.nodes(), 0, machine.per_node},
          {given.bytes, machine.ranks, machine.per_node});
  }
  if (is_any(barrier, bcast, allreduce, allgather)) tree_bcast(local, given.bytes, radix);
  if (is_any(scatter, reduce_scatter)) tree_scatter(local, local_parts, radix);
}

}  // namespace

std::vector<Reference> references(const Case& given) {
  const Machine machine = given.machine;
  const bool by_nodes = machine.per_node > 1 && machine.nodes() > 1 &&
                        given.collective != Collective::scan &&
                        given.collective != Collective::alltoall;
  const Variants variants{given};
  std::vector<Reference> all;
  for (const Variant& variant : variants.all) {
    for (const int radix : {2, linear}) {
      if (!by_nodes) break;
      all.push_back(
          {fmt::format("{}; {} on a node", variant.name, radix == 2 ? "binomial" : "linear"),
           [=](int rank, Trace& trace) {
             copy_own_part(given, rank, trace);
             run_by_nodes(given, variant.phase, radix, rank, trace);
           }});
    }
  }
  for (const Variant& variant : variants.all) {
    all.push_back({variant.name, [=](int rank, Trace& trace) {
                     copy_own_part(given, rank, trace);
                     variant.phase({trace, rank, machine.ranks}, {given.bytes, machine.ranks});
                   }});
  }
  return all;
}

Best best_reference(const Case& given, Time limit) {
  Best best;
  for (const Reference& each : references(given)) {
    const Time time = simulate(given.machine, each.algorithm, std::min(limit, best.time));
    if (time < best.time) best = {each.name, time};
  }
  return best;
}

}  // namespace tagwire::scale
