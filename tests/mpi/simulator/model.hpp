// The machine that is simulated, in the manner of LogGP: nodes with one adapter each, on a switch
// that never blocks. It is a model, and no figure in it was measured.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

namespace tagwire::scale {

/// Picoseconds. Whole numbers make a run the same on every processor.
using Time = std::int64_t;
inline constexpr Time never = std::numeric_limits<Time>::max();
inline constexpr Time nanosecond = 1000;
inline constexpr Time microsecond = 1000 * nanosecond;

namespace model {

/// What each send and each receive costs its rank.
inline constexpr Time overhead = 200 * nanosecond;
inline constexpr Time network_latency = 1500 * nanosecond;
inline constexpr Time node_latency = 300 * nanosecond;
/// The least that a message occupies an adapter.
inline constexpr Time gap = 10 * nanosecond;

// For each byte.
inline constexpr Time link_byte = 80;  ///< Into or out of a node, whichever of its ranks it is for.
inline constexpr Time node_byte = 100;  ///< Into a rank, from others on its node.
inline constexpr Time copy_byte = 50;
inline constexpr Time reduce_byte = 100;

/// Up to this a message leaves at once, and is copied at both ends. A longer one is announced, and
/// leaves when the answer of its receive has come back.
inline constexpr std::int64_t eager_limit = 16 << 10;

}  // namespace model

/// Each link carries whole messages, in the order of these calls.
class Links {
 public:
  Links(int nodes, int ranks) : outgoing_(nodes), incoming_(nodes), reading_(ranks) {}

  /// Returns when the first byte reaches the other node's link.
  Time leave(int node, Time now, std::int64_t bytes) {
    return occupy(outgoing_[node], now, on_link(bytes)) - on_link(bytes) + model::network_latency;
  }
  /// These two return when the last byte has arrived.
  Time enter(int node, Time now, std::int64_t bytes) {
    return occupy(incoming_[node], now, on_link(bytes));
  }
  Time within_node(int receiver, Time now, std::int64_t bytes) {
    return occupy(reading_[receiver], now, bytes * model::node_byte) + model::node_latency;
  }

  static Time on_link(std::int64_t bytes) { return std::max(model::gap, bytes * model::link_byte); }

 private:
  static Time occupy(Time& free_from, Time now, Time length) {
    return free_from = std::max(free_from, now) + length;
  }

  std::vector<Time> outgoing_;
  std::vector<Time> incoming_;
  std::vector<Time> reading_;
};

}  // namespace tagwire::scale
