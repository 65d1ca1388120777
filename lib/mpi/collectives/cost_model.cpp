#include "lib/mpi/collectives/cost_model.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "lib/mpi/collectives/tree.hpp"

namespace tagwire::mpi {
namespace {
namespace model {

/// Picoseconds. Integers, so that no two processors round differently.
using Time = std::int64_t;
using Count = std::int64_t;

constexpr Time overhead = 200'000;  ///< Of a send or a receive, for its rank.
constexpr Time network_latency = 1'500'000;
constexpr Time node_latency = 300'000;
constexpr Time adapter_gap = 10'000;
// For each byte. A node's ranks share its adapter, and within it the receiver is the limit.
constexpr Time network_byte = 80;
constexpr Time node_byte = 100;
constexpr Time copy_byte = 50;
constexpr Time reduce_byte = 100;
/// Up to here a message is copied at both ends, and beyond it waits for a round trip.
constexpr Count eager_limit = 16 << 10;

Time processor(Count bytes) { return overhead + (bytes <= eager_limit ? bytes * copy_byte : 0); }
Time flight(Time latency, Count bytes) { return bytes <= eager_limit ? latency : 3 * latency; }
Time adapter(Count bytes) { return std::max(adapter_gap, bytes * network_byte); }
Time within_node(Count bytes) { return bytes <= eager_limit ? 0 : bytes * node_byte; }
Count rounded_up(Count dividend, Count divisor) { return (dividend + divisor - 1) / divisor; }

/// The messages that the busiest rank sends or receives at once.
struct Round {
  [[nodiscard]] Count messages() const { return near + far; }

  /// From the first of `sends` until the last of the messages has arrived.
  [[nodiscard]] Time arrival(Count bytes, Count sends, Count near_arrivals) const {
    const auto by = [&](Time latency, Time each, Count queued) {
      return processor(bytes) + flight(latency, bytes) +
             std::max((sends - 1) * processor(bytes) + each, queued * each);
    };
    return std::max(far > 0 ? by(network_latency, adapter(bytes), far * sharers) : 0,
                    near > 0 ? by(node_latency, within_node(bytes), near_arrivals) : 0);
  }
  [[nodiscard]] Time fan_out(Count bytes) const {
    return arrival(bytes, messages(), 1) + processor(bytes);
  }
  /// Messages are taken as they come, so the near ones while the far ones are on their way.
  [[nodiscard]] Time taking(Count bytes) const {
    return std::max(far > 0 ? Round{0, 1}.arrival(bytes, 1, 1) + far * processor(bytes) : 0,
                    Round{1, 0}.arrival(bytes, 1, 1) + messages() * processor(bytes));
  }
  [[nodiscard]] Time fan_in(Count bytes) const {
    return std::max(arrival(bytes, 1, near) + processor(bytes), taking(bytes));
  }
  [[nodiscard]] Time exchange(Count bytes) const {
    return std::max({arrival(bytes, messages(), near) + processor(bytes), taking(bytes),
                     2 * messages() * processor(bytes)});
  }
  [[nodiscard]] Time reducing(Count bytes) const { return messages() * bytes * reduce_byte; }
  [[nodiscard]] Round one() const { return {far == 0, far > 0}; }

  Count near = 0;
  Count far = 0;
  Count sharers = 1;  ///< The ranks of a node that do the same.
};

struct Estimate {
  Method method;
  Time time = std::numeric_limits<Time>::max();
};

/// Estimates each method that can solve a problem, and keeps the first of the quickest.
class Contest {
 public:
  static Estimate best(const Problem& problem) {
    Contest contest{problem};
    contest.run();
    return contest.best_;
  }

 private:
  /// Who meets in a round: a run's leaders, an aligned run of Players, or ranks at a fixed
  /// distance.
  enum class Pattern : std::uint8_t { tree, players, shifted };

  explicit Contest(const Problem& problem)
      : problem_(problem),
        shape_(problem.shape),
        ranks_(shape_.ranks),
        run_(shape_.consecutive ? shape_.sharing : 1),
        bytes_(static_cast<Count>(problem.bytes)),
        part_(rounded_up(bytes_, ranks_)) {}

  void enter(const Method& method, Time time) {
    if (time < best_.time) best_ = {method, time};
  }
  template <class TimeAt>
  void enter_radixes(Algorithm algorithm, int most, const TimeAt& time_at) {
    for (int radix = 2; radix <= most && radix / 2 < ranks_; radix *= 2) {
      enter({algorithm, radix}, time_at(radix));
    }
  }
  /// It is favoured, since a node's shared segment is quicker than the model's messages. Few ranks
  /// always take it: a flat round would save them little, and cost much on a slower network.
  void enter_by_nodes(Time time) {
    enter({Algorithm::by_nodes}, ranks_ < 16 ? 0 : time - time / 16);
  }

  [[nodiscard]] Time phase(Collective collective, const Shape& shape, Count bytes) const {
    if (shape.ranks == 1) return 0;  // No method would enter.
    return best({collective, shape, static_cast<std::size_t>(bytes), problem_.rotates,
                 problem_.commutes})
        .time;
  }
  [[nodiscard]] Time flat(Collective collective) const {
    return phase(collective, shape_.flat(), bytes_);
  }
  [[nodiscard]] Time on_node(Collective collective, Count bytes) const {
    return phase(collective, Shape::one_node(shape_.sharing), bytes);
  }
  [[nodiscard]] Time among_leaders(Collective collective) const {
    return phase(collective, Shape::one_per_node(shape_.nodes), bytes_);
  }
  /// Where the leaders swap their nodes' parts, the longest sets the pace.
  [[nodiscard]] Time swap_among_leaders(Collective collective) const {
    return phase(collective, Shape::one_per_node(shape_.nodes), shape_.nodes * node_bytes());
  }
  [[nodiscard]] bool has_ordered_levels() const { return shape_.has_levels && shape_.consecutive; }
  [[nodiscard]] Count node_bytes() const { return part_ * shape_.sharing; }

  /// Aligned runs of any length that divides this lie on one node. Zero if no round stays there.
  [[nodiscard]] Count block_for(Pattern pattern) const {
    if (pattern == Pattern::shifted) return 0;
    const Count pairs = pattern == Pattern::players ? Players{shape_.ranks}.pairs : 0;
    if (pairs == 0) return run_;
    if (run_ % 2 == 1) return 0;
    return (shape_.nodes - 1) * run_ <= 2 * pairs ? run_ / 2 : std::gcd(run_ / 2, pairs);
  }

  [[nodiscard]] Round round_of(Pattern pattern, Count width, Count count) const {
    const Count span = width * count;
    const Count block = block_for(pattern);
    const bool fits = block > 0 && block % width == 0;
    if (shape_.nodes == 1 || (fits && block % span == 0)) return {count - 1, 0};
    const Count near = fits && span > block ? block / width - 1 : 0;
    Count crossing = pattern == Pattern::tree ? 1 : std::min({run_, span / 2, ranks_ - run_});
    if (pattern == Pattern::shifted && run_ > 1) {
      Count sum = 0;
      for (Count distance = width; distance < span; distance += width) {
        sum += std::min({distance, ranks_ - distance, run_, ranks_ - run_});
      }
      crossing = rounded_up(sum, count - 1);
    }
    return {near, count - 1 - near, crossing * (shape_.sharing / run_)};
  }

  /// Adds up `time_of(round, width)` over the rounds that `ranks` need.
  template <class TimeOf>
  [[nodiscard]] Time rounds(Pattern pattern, Count ranks, int radix, const TimeOf& time_of) const {
    Time time = 0;
    for (Count width = 1; width < ranks; width *= radix) {
      const Count count = std::min<Count>(radix, rounded_up(ranks, width));
      time += time_of(round_of(pattern, width, count), width);
    }
    return time;
  }

  /// The same among the players of recursive doubling, with what their pairs add.
  template <class TimeOf>
  [[nodiscard]] Time played(int radix, Count returned, const TimeOf& time_of) const {
    const Players players{shape_.ranks};
    const Time playing = rounds(Pattern::players, players.count, radix, time_of);
    if (players.pairs == 0) return playing;
    const Round pair = round_of(Pattern::tree, 1, 2);
    return pair.fan_in(bytes_) + pair.reducing(bytes_) + playing +
           (returned > 0 ? pair.fan_out(returned) : 0);
  }

  /// `back` is the time of a round of the way back, with a share for each rank that meets.
  template <class Back>
  [[nodiscard]] Time halving(int radix, Count returned, const Back& back) const {
    return played(radix, returned, [&](const Round& round, Count width) {
      const Count share = rounded_up(bytes_, width * (round.messages() + 1));
      return round.exchange(share) + round.reducing(share) + back(round, share);
    });
  }

  /// One message's way through all ranks in order, each of which spends `work` on it.
  [[nodiscard]] Time chain(Count bytes, Time work) const {
    const Count far = shape_.nodes > 1 ? rounded_up(ranks_, run_) - 1 : 0;
    return far * Round{0, 1}.fan_out(bytes) + (ranks_ - 1 - far) * Round{1, 0}.fan_out(bytes) +
           (ranks_ - 1) * work;
  }

  /// The least time between the messages of a stream, if each rank has `width` of them one way.
  [[nodiscard]] Time period(Count bytes, Count width, Time work) const {
    const Round slowest = shape_.nodes > 1 ? Round{0, 1} : Round{1, 0};
    return std::max({(width + 1) * processor(bytes) + width * work,
                     shape_.nodes > 1 ? width * (shape_.sharing / run_) * adapter(bytes) : 0,
                     run_ > 1 ? within_node(bytes) : 0, slowest.fan_out(bytes) / pipeline_window});
  }

  [[nodiscard]] Time ring(Time work_per_byte) const {
    const Time work = part_ * work_per_byte;
    return std::max(chain(part_, work), (ranks_ - 1) * period(part_, 1, work));
  }

  /// A binary tree is for ranks that have an adapter each.
  void enter_pipelines(Time work_per_byte, bool may_branch) {
    const Count depth = std::bit_width(static_cast<std::uint64_t>(ranks_)) - 1;
    for (Count piece = 4 << 10; piece < bytes_; piece *= 2) {
      const Count later = rounded_up(bytes_, piece) - 1;
      if (later > 4096) continue;  // The plan has steps for each.
      const Time work = piece * work_per_byte;
      const auto length = static_cast<std::size_t>(piece);
      enter({Algorithm::pipeline, 1, length}, chain(piece, work) + later * period(piece, 1, work));
      if (!may_branch || shape_.sharing > 1) continue;
      enter({Algorithm::pipeline, 2, length},
            depth * (Round{0, 2}.fan_out(piece) + 2 * work) + later * period(piece, 2, work));
    }
  }

  /// Each rank sends each other a part, through a window.
  [[nodiscard]] Time direct(Time work_per_byte, Count window) const {
    const Count near = shape_.nodes == ranks_ ? 0 : shape_.sharing - 1;
    const Round all{near, ranks_ - 1 - near, shape_.sharing};
    const Time one = all.one().fan_out(part_);
    const Time work = part_ * work_per_byte;
    return std::max({all.exchange(part_) + work,
                     all.messages() * (2 * processor(part_) + work) + (work > 0 ? one : 0),
                     rounded_up(all.messages(), window) * one});
  }

  /// The reduce-scatters that send each part once, followed by what takes `rest`.
  void enter_linear_reductions(Time rest) {
    enter({Algorithm::direct}, direct(reduce_byte, reduction_window(part_)) + rest);
    if (problem_.commutes && shape_.nodes > 1) enter({Algorithm::ring}, ring(reduce_byte) + rest);
  }

  void enter_doubling(Time rest) {
    enter_radixes(Algorithm::doubling, Method::max_reduction_radix, [&](int radix) {
      return rest + played(radix, bytes_ + 1, [&](const Round& round, Count /*width*/) {
               return round.exchange(bytes_) + round.reducing(bytes_);
             });
    });
  }

  void barrier() {
    enter_radixes(Algorithm::bruck, 16, [&](int radix) {
      return rounds(Pattern::shifted, ranks_, radix,
                    [](const Round& round, Count /*width*/) { return round.exchange(0); });
    });
    if (!shape_.has_levels) return;
    enter_by_nodes(on_node(Collective::gather, 0) + among_leaders(Collective::barrier) +
                   on_node(Collective::bcast, 0));
  }

  void bcast() {
    enter_radixes(Algorithm::tree, 64, [&](int radix) {
      return rounds(Pattern::tree, ranks_, radix,
                    [&](const Round& round, Count /*width*/) { return round.fan_out(bytes_); });
    });
    if (shape_.has_levels) {
      enter_by_nodes(among_leaders(Collective::bcast) + on_node(Collective::bcast, bytes_));
    }
    if (bytes_ <= 4 << 10 || ranks_ <= 2) return;
    enter_pipelines(0, true);
    enter({Algorithm::scatter_allgather}, flat(Collective::scatter) + flat(Collective::allgather));
  }

  void gather_or_scatter() {
    const auto time_at = [&](int radix) {
      return rounds(Pattern::tree, ranks_, radix, [&](const Round& round, Count width) {
        const Count bytes = std::min(width * part_, (ranks_ - width) * part_ / round.messages());
        // A last subtree that has fewer levels than the others is not waited for.
        if ((ranks_ - width) * radix <= width) return processor(bytes) + adapter(bytes);
        return problem_.collective == Collective::gather ? round.fan_in(bytes)
                                                         : round.fan_out(bytes);
      });
    };
    enter({Algorithm::direct}, time_at(shape_.ranks));
    enter_radixes(Algorithm::tree, 64, time_at);
    if (!has_ordered_levels()) return;
    enter_by_nodes(on_node(problem_.collective, node_bytes()) + among_leaders(problem_.collective));
  }

  void allgather() {
    enter({Algorithm::ring}, ring(0));
    if (ranks_ <= 2) return;
    const Pattern pattern = Players{shape_.ranks}.pairs == 0 ? Pattern::players : Pattern::shifted;
    enter_radixes(Algorithm::bruck, 16, [&](int radix) {
      return rounds(pattern, ranks_, radix, [&](const Round& round, Count width) {
        return round.exchange(std::min(width, ranks_ - width) * part_);
      });
    });
    if (!has_ordered_levels()) return;
    enter_by_nodes(on_node(Collective::gather, node_bytes()) +
                   swap_among_leaders(Collective::allgather) + on_node(Collective::bcast, bytes_));
  }

  void alltoall() {
    enter({Algorithm::direct}, direct(0, 64));
    if (ranks_ <= 2) return;
    enter_radixes(Algorithm::bruck, 64, [&](int radix) {
      return rounds(Pattern::shifted, ranks_, radix, [&](const Round& round, Count /*width*/) {
        const Count bytes = bytes_ / (round.messages() + 1);
        return round.exchange(bytes) + 2 * round.messages() * bytes * copy_byte;
      });
    });
    if (!has_ordered_levels() || Count{shape_.nodes} * shape_.sharing != ranks_) return;
    enter({Algorithm::by_nodes}, 2 * bytes_ * copy_byte + on_node(Collective::alltoall, bytes_) +
                                     phase(Collective::alltoall, shape_.lane(), bytes_));
  }

  [[nodiscard]] bool may_reduce_by_nodes() const {
    return shape_.has_levels && (shape_.consecutive || problem_.commutes);
  }
  [[nodiscard]] bool may_divide() const { return problem_.bytes > max_undivided_reduction; }

  void reduce() {
    enter_radixes(Algorithm::tree, Method::max_reduction_radix, [&](int radix) {
      return rounds(Pattern::tree, ranks_, radix, [&](const Round& round, Count /*width*/) {
        return round.fan_in(bytes_) + round.reducing(bytes_);
      });
    });
    if (may_reduce_by_nodes()) {
      enter_by_nodes(on_node(Collective::reduce, bytes_) + among_leaders(Collective::reduce));
    }
    if (!may_divide() || (ranks_ <= 2 && shape_.nodes == 1)) return;
    if (problem_.rotates) enter_pipelines(reduce_byte, problem_.commutes);
    enter_linear_reductions(flat(Collective::gather));
    enter_radixes(Algorithm::halving, Method::max_reduction_radix, [&](int radix) {
      return halving(radix, 0, [](Round round, Count share) {
        round.sharers = 1;
        return round.fan_in(share);
      });
    });
  }

  void allreduce() {
    // Two ranks of a node were measured to gain from dividing only this late.
    if (ranks_ <= 2 && shape_.nodes == 1 && bytes_ >= 32 << 10) {
      return enter_linear_reductions(flat(Collective::allgather));
    }
    enter_doubling(0);
    if (may_reduce_by_nodes()) {
      enter_by_nodes(on_node(Collective::reduce, bytes_) + among_leaders(Collective::allreduce) +
                     on_node(Collective::bcast, bytes_));
    }
    if (!may_divide() || (ranks_ <= 2 && bytes_ < 32 << 10)) return;
    enter_linear_reductions(flat(Collective::allgather));
    enter_radixes(Algorithm::halving, Method::max_reduction_radix, [&](int radix) {
      return halving(radix, bytes_,
                     [](const Round& round, Count share) { return round.exchange(share); });
    });
  }

  void reduce_scatter() {
    enter_linear_reductions(0);
    if (ranks_ <= 2) return;
    enter_doubling(part_ * copy_byte);
    const Round hand_out = shape_.nodes > 1 ? Round{0, 1, shape_.sharing} : Round{1, 0};
    enter_radixes(Algorithm::halving, Method::max_reduction_radix, [&](int radix) {
      return halving(radix, 0, [](const Round& /*round*/, Count /*share*/) { return Time{0}; }) +
             hand_out.exchange(part_);
    });
    if (!has_ordered_levels()) return;
    enter_by_nodes(on_node(Collective::reduce, bytes_) +
                   swap_among_leaders(Collective::reduce_scatter) +
                   on_node(Collective::scatter, node_bytes()));
  }

  void scan() {
    // Data only moves upwards, so its short hops together cross between nodes at most once.
    enter(
        {Algorithm::doubling},
        rounds(Pattern::shifted, ranks_, 2, [&](const Round& round, Count width) {
          return (2 * width < run_ ? Round{1, 0} : round).exchange(bytes_) + round.reducing(bytes_);
        }));
    if (ranks_ > 2) enter_pipelines(reduce_byte, false);
    if (!has_ordered_levels()) return;
    // The leaders' scan is exclusive, and so reduces twice as much. The first node has no bcast.
    const Time leaders = among_leaders(Collective::scan);
    const Shape later = Shape::one_node(std::min(shape_.sharing, shape_.ranks - shape_.sharing));
    enter({Algorithm::by_nodes},
          on_node(Collective::scan, bytes_) + Round{1, 0}.fan_out(bytes_) + leaders + leaders / 4 +
              phase(Collective::bcast, later, bytes_) + bytes_ * reduce_byte);
  }

  void run() {
    switch (problem_.collective) {
      case Collective::barrier: return barrier();
      case Collective::bcast: return bcast();
      case Collective::gather:
      case Collective::scatter: return gather_or_scatter();
      case Collective::allgather: return allgather();
      case Collective::alltoall: return alltoall();
      case Collective::reduce: return reduce();
      case Collective::allreduce: return allreduce();
      case Collective::reduce_scatter: return reduce_scatter();
      case Collective::scan: return scan();
    }
  }

  const Problem& problem_;
  const Shape& shape_;
  Count ranks_;
  Count run_;  ///< How many consecutive ranks share a node.
  Count bytes_;
  Count part_;
  Estimate best_;
};

/// The next length with three significant bits, so that near ones share an answer. The limit keeps
/// the estimates from overflowing.
std::size_t coarse(std::size_t bytes) {
  const std::size_t limited = std::min(bytes, std::size_t{1} << 32);
  const std::size_t step = std::max<std::size_t>(std::bit_floor(limited) / 4, 1);
  return (limited + step - 1) & -step;
}

}  // namespace model
}  // namespace

Method Chooser::choose(Problem problem) {
  problem.bytes = model::coarse(problem.bytes);
  for (const Answer& answer : answers_) {
    if (answer.problem == problem) return answer.method;
  }
  Answer& answer = answers_[oldest_++ % answers_.size()];
  answer = {problem, model::Contest::best(problem).method};
  return answer.method;
}

}  // namespace tagwire::mpi
