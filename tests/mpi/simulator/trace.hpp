// A collective without its data: what each rank sends, receives, copies, reduces and waits for.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace tagwire::scale {

enum class Collective : std::uint8_t {
  barrier,
  bcast,
  reduce,
  allreduce,
  scan,
  gather,
  scatter,
  allgather,
  alltoall,
  reduce_scatter,
};

inline constexpr std::array<std::string_view, 10> collective_names{
    "barrier", "bcast",   "reduce",    "allreduce", "scan",
    "gather",  "scatter", "allgather", "alltoall",  "reduce_scatter"};

/// Nodes hold consecutive ranks, and only the last may have fewer.
struct Machine {
  [[nodiscard]] int node_of(int rank) const { return rank / per_node; }
  [[nodiscard]] int nodes() const { return node_of(ranks - 1) + 1; }

  int ranks;
  int per_node;
};

/// The data are doubles, reductions are sums, and the root is rank 0.
struct Case {
  /// `size` is that of a rank's longest buffer. It is rounded to whole elements for each part.
  Case(Collective its_collective, Machine its_machine, std::int64_t size)
      : collective(its_collective), machine(its_machine) {
    const int parts = collective >= Collective::gather ? machine.ranks : 1;
    part = collective == Collective::barrier ? 0 : std::max<std::int64_t>(size / parts / 8, 1) * 8;
    bytes = part * parts;
  }

  [[nodiscard]] std::string_view name() const {
    return collective_names[static_cast<int>(collective)];
  }

  Collective collective;
  Machine machine;
  std::int64_t part;
  std::int64_t bytes;
};

/// One rank's steps, which mean what those of a Schedule do.
class Trace {
 public:
  enum Kind : std::uint8_t { sends, receives, copies, reduces, waits };

  /// Small, since 4,096 ranks may have tens of millions.
  struct Step {
    std::uint64_t bytes : 40;
    std::uint64_t peer : 21;  ///< Of a fence, its `keep`.
    std::uint64_t kind : 3;
  };

  void send(int to, std::int64_t bytes) { add(sends, to, bytes); }
  void recv(int from, std::int64_t bytes) { add(receives, from, bytes); }
  void copy(std::int64_t bytes) { work(copies, bytes); }
  void reduce(std::int64_t bytes) { work(reduces, bytes); }
  /// Waits for all transfers but the `keep` that were started last.
  void fence(int keep = 0) { add(waits, keep, 0); }

  std::vector<Step> steps;

 private:
  void add(Kind kind, std::uint64_t peer, std::uint64_t bytes) {
    steps.push_back({bytes, peer, kind});
  }
  void work(Kind kind, std::int64_t bytes) {
    if (steps.empty() || steps.back().kind != kind) return add(kind, 0, bytes);
    steps.back().bytes += bytes;
  }
};

/// Writes a rank's trace, which ends with a fence.
using Algorithm = std::function<void(int rank, Trace& trace)>;

}  // namespace tagwire::scale
