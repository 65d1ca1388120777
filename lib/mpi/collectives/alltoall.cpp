// All-to-alls, among all ranks or among neighbours.
#include "lib/mpi/collectives/methods.hpp"
#include "lib/mpi/collectives/shared/shared_plan.hpp"
#include "lib/mpi/communicators/topology.hpp"

namespace tagwire::mpi {
namespace {

/// A direct all-to-all has parts in flight for as many peers as this has room for, within limits.
constexpr std::size_t bytes_in_flight = 1 << 20;

template <class Work>
struct Rearranging final : Schedule::Action {
  explicit Rearranging(const Work& its_work) : work(its_work) {}
  Next run(Schedule& /*schedule*/) override { return work(), Next::go_on; }
  Work work;
};

/// One step in place of a copy for each part. It waits for all transfers, and moves as many bytes
/// as `moved` has.
template <class Work>
void rearrange(Schedule& schedule, const Elements& moved, const Work& work) {
  schedule.act<Rearranging<Work>>(moved, {}, work);
}

/// `from` has `rows` of `columns` parts, and `to` gets them column by column.
void transpose(Schedule& schedule, const Elements& from, const Elements& to, int rows,
               int columns) {
  const std::size_t bytes = from.bytes() / rows / columns;
  rearrange(schedule, to, [=, in = from.base(), out = to.base()] {
    for (std::size_t row = 0; row < static_cast<std::size_t>(rows); ++row) {
      for (std::size_t column = 0; column < static_cast<std::size_t>(columns); ++column) {
        std::copy_n(in + (row * columns + column) * bytes, bytes,
                    out + (column * rows + row) * bytes);
      }
    }
  });
}

/// A round of Bruck's algorithm, in which a part moves by one digit of the distance that it must go
/// in all. Meanwhile it is kept where the result will have the part that comes from as far.
struct BruckRound {
  /// How many parts move by `hop`.
  [[nodiscard]] int parts_for(int hop) const {
    return size / span * width + std::clamp(size % span - hop, 0, width);
  }

  /// Calls `visit(distance, is_first_hop)` for each part that moves, in the order of the messages.
  template <class Visit>
  void for_each_part(const Visit& visit) const {
    for (int hop = width; hop < std::min(span, size); hop += width) {
      for (int first = hop; first < size; first += span) {
        for (int i = first; i < std::min(first + width, size); ++i) visit(i, i == first);
      }
    }
  }
  [[nodiscard]] std::size_t offset_of(int distance) const {
    const int place = rank + distance;
    return bytes * (place < 0 ? place + size : place >= size ? place - size : place);
  }

  void pack(const std::byte* input, const std::byte* kept, std::byte* to) const {
    for_each_part([&](int distance, bool is_first_hop) {
      to = std::copy_n(is_first_hop ? input + offset_of(distance) : kept + offset_of(-distance),
                       bytes, to);
    });
  }
  void unpack(const std::byte* from, std::byte* kept) const {
    for_each_part([&](int distance, bool /*is_first_hop*/) {
      std::copy_n(std::exchange(from, from + bytes), bytes, kept + offset_of(-distance));
    });
  }

  int rank;
  int size;
  int width;  ///< The value of the digit.
  int span;   ///< That of the next.
  std::size_t bytes;
};

void bruck_alltoall(Schedule& schedule, int radix, const Elements& input, const Elements& output) {
  const int size = schedule.size();
  const std::size_t bytes = output.bytes() / size;
  const Elements leaving = schedule.scratch_bytes(output.bytes());
  const Elements arriving = schedule.scratch_bytes(output.bytes());
  for (int width = 1; width < size; width *= radix) {
    const BruckRound round{schedule.rank(), size, width, width * radix, bytes};
    const Elements moving = leaving.slice(0, (size - round.parts_for(0)) * bytes);
    rearrange(schedule, moving,
              [=, from = input.base(), kept = output.base(), to = leaving.base()] {
                round.pack(from, kept, to);
              });
    std::size_t offset = 0;
    for (int hop = width; hop < std::min(round.span, size); hop += width) {
      const std::size_t length = round.parts_for(hop) * bytes;
      schedule.send(schedule.neighbour(hop), leaving.slice(offset, length));
      schedule.recv(schedule.neighbour(-hop), arriving.slice(offset, length));
      offset += length;
    }
    rearrange(schedule, moving,
              [=, from = arriving.base(), kept = output.base()] { round.unpack(from, kept); });
  }
  const std::size_t own = schedule.rank() * bytes;
  schedule.copy(input.slice(own, bytes), output.slice(own, bytes));
}

/// A lane is the ranks with the same place on each node. Within a node, each rank collects what the
/// node has for its lane. A message between nodes then carries a part from every rank of one.
void alltoall_by_lanes(Schedule& schedule, const Elements& input, const Elements& output) {
  const Nodes& nodes = *schedule.communicator().nodes();
  const Problem across{Collective::alltoall, shape_of(schedule).lane(), output.bytes()};
  const int lanes = nodes.local.size();
  const Elements sorted = schedule.scratch_bytes(output.bytes());
  const Elements collected = schedule.scratch_bytes(output.bytes());
  const auto cut = [&](const Elements& whole) {
    return Parts::repeating(whole.slice(0, whole.count() / schedule.size()));
  };
  transpose(schedule, input, sorted, nodes.count(), lanes);
  schedule.among(nodes.local, [&] { plan_alltoall(schedule, cut(sorted), cut(collected)); });
  transpose(schedule, collected, sorted, lanes, nodes.count());
  schedule.among(Ranks::range(schedule.rank() % lanes, nodes.count(), lanes),
                 [&] { alltoall_by(schedule.choose(across), schedule, cut(sorted), cut(output)); });
}

/// The outgoing parts side by side, each in `bytes`.
Elements packed_parts(Schedule& schedule, const Parts& parts, std::size_t bytes, bool must_copy) {
  const Elements whole = parts.whole(schedule.size());
  const bool fits = parts[0].bytes() == bytes;
  if (fits && whole.contiguous() && !must_copy) {
    return Elements::of_bytes(whole.data(), whole.bytes());
  }
  const Elements packed = schedule.scratch_bytes(schedule.size() * bytes);
  if (fits) schedule.copy(whole, packed);
  for (int rank = 0; !fits && rank < schedule.size(); ++rank) {
    schedule.copy(parts[rank], packed.slice(rank * bytes, bytes));
  }
  return packed;
}

std::size_t longest_of(const Parts& parts, int ranks) {
  std::size_t longest = 1;
  for (int rank = 0; rank < (parts.is_listed() ? ranks : 1); ++rank) {
    longest = std::max(longest, parts[rank].bytes());
  }
  return longest;
}

/// Swaps parts with each other rank that `wanted` accepts. Ranks need not agree on the window.
template <class Wanted>
void direct_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming,
                     const Wanted& wanted) {
  const int size = schedule.size();
  // Where ranks take turns on the cores, each wait costs a turn of all.
  const std::size_t peers = std::clamp<std::size_t>(bytes_in_flight / longest_of(outgoing, size),
                                                    16, runtime.crowded ? 256 : 64);
  for_each_in_window(schedule, size - 1, static_cast<int>(peers), [&](int step) {
    const int to = schedule.neighbour(step + 1);
    const int from = schedule.neighbour(-step - 1);
    if (wanted(to)) schedule.send(to, outgoing[to]);
    if (wanted(from)) schedule.recv(from, incoming[from]);
  });
}

/// In round r, ranks whose sum is r modulo the size swap parts, through room for a few.
void pairwise_alltoall_in_place(Schedule& schedule, const Parts& parts) {
  const int size = schedule.size();
  const std::size_t longest = longest_of(parts, size);
  const auto window = static_cast<int>(
      std::clamp<std::size_t>(bytes_in_flight / longest, 1, std::min(size, max_window)));
  const Elements room = schedule.scratch_bytes(window * longest);
  const auto swap = [&](int round) {
    const int peer = (round + size - schedule.rank()) % size;
    if (peer == schedule.rank()) return;
    const Elements saved = room.slice(round % window * longest, parts[peer].bytes());
    schedule.copy(parts[peer], saved);
    schedule.send(peer, saved);
    schedule.recv(peer, parts[peer]);
  };
  slide(schedule, size, window, swap, [](int /*round*/) {});
}

/// The parts that stay on a node are an all-to-all of their own, which its segment can serve. The
/// network idles meanwhile, so that is only for jobs that have much more to send elsewhere.
void direct_alltoall_of_equal_parts(Schedule& schedule, const Parts& outgoing,
                                    const Parts& incoming) {
  const Nodes* nodes = schedule.whole() ? schedule.communicator().nodes() : nullptr;
  if (nodes == nullptr || !nodes->consecutive() || &outgoing == &incoming ||
      schedule.size() - nodes->largest() < 32) {
    return plan_alltoallv(schedule, outgoing, incoming);
  }
  const int first = nodes->local.front();
  schedule.among(nodes->local, [&] {
    plan_alltoall(schedule, Parts::repeating(outgoing[first]), Parts::repeating(incoming[first]));
  });
  direct_alltoall(schedule, outgoing, incoming,
                  [&](int rank) { return !nodes->local.contains(rank); });
}

}  // namespace

void alltoall_by(const Method& method, Schedule& schedule, const Parts& outgoing,
                 const Parts& incoming) {
  if (method.algorithm == Algorithm::direct) {
    return direct_alltoall_of_equal_parts(schedule, outgoing, incoming);
  }
  const bool by_bruck = method.algorithm == Algorithm::bruck;
  const Elements whole = incoming.whole(schedule.size());
  const Elements input =
      packed_parts(schedule, outgoing, incoming[0].bytes(), by_bruck && &outgoing == &incoming);
  const Elements output = whole.contiguous() ? Elements::of_bytes(whole.data(), whole.bytes())
                                             : schedule.scratch_bytes(whole.bytes());
  by_bruck ? bruck_alltoall(schedule, method.radix, input, output)
           : alltoall_by_lanes(schedule, input, output);
  if (!whole.contiguous()) schedule.copy(output, whole);
}

void plan_alltoall(Schedule& schedule, const Parts& outgoing, const Parts& incoming) {
  SharedPlan shared{schedule};
  if (shared.alltoall(outgoing, incoming)) return;
  alltoall_by(
      schedule.choose({Collective::alltoall, shape_of(schedule), incoming.bytes(schedule.size())}),
      schedule, outgoing, incoming);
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
