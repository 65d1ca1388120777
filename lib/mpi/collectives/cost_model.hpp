// Chooses a collective's algorithm, by estimating the time of each on a typical cluster.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tagwire::mpi {

enum class Collective : std::uint8_t {
  barrier,
  bcast,
  gather,
  scatter,
  allgather,
  alltoall,
  reduce,
  allreduce,
  reduce_scatter,
  scan
};

/// methods.hpp says which collective has which.
enum class Algorithm : std::uint8_t {
  tree,
  pipeline,
  scatter_allgather,
  bruck,
  doubling,
  halving,
  ring,
  direct,
  by_nodes
};

struct Method {
  static constexpr int max_reduction_radix = 16;

  Algorithm algorithm = Algorithm::tree;
  /// How many ranks meet in a round, which is a power of two. Of a pipeline, how many children a
  /// rank has: one or two.
  int radix = 2;
  std::size_t piece = 0;  ///< The bytes in each message of a pipeline.
};

/// How the ranks of a collective lie on nodes.
struct Shape {
  static Shape one_node(int ranks) { return {ranks, 1, ranks}; }
  static Shape one_per_node(int ranks) { return {ranks, ranks, 1}; }

  [[nodiscard]] Shape flat() const { return {ranks, nodes, sharing, consecutive, false}; }
  /// The ranks that have the same place on each node, while all others do as they do.
  [[nodiscard]] Shape lane() const { return {nodes, nodes, sharing, false}; }
  bool operator==(const Shape&) const = default;

  int ranks = 0;
  int nodes = 0;
  int sharing = 0;          ///< The most ranks that use one node's adapter.
  bool consecutive = true;  ///< Each node has one run of ranks.
  bool has_levels = false;  ///< Algorithm::by_nodes is possible.
};

struct Problem {
  bool operator==(const Problem&) const = default;

  Collective collective = Collective::barrier;
  Shape shape;
  std::size_t bytes = 0;  ///< Of the longest buffer, so of all parts together.
  /// Whether operands may be combined round the ring from a root, or else in any order.
  bool rotates = true;
  bool commutes = true;
};

/// Up to here, a reduce goes by tree or by nodes, and an allreduce by doubling or by nodes.
inline constexpr std::size_t max_undivided_reduction = 2 << 10;
/// A pipeline or a ring has this many receives posted ahead.
inline constexpr int pipeline_window = 4;
/// How many parts a direct reduce-scatter has in flight.
constexpr int reduction_window(std::size_t part_bytes) { return part_bytes <= 16 << 10 ? 16 : 4; }

/// The cost model, with its last few answers.
class Chooser {
 public:
  /// Gives the same answer in every process, on any processor. On one node it gives only methods
  /// whose brackets a shared segment can follow.
  [[nodiscard]] Method choose(Problem problem);

 private:
  struct Answer {
    Problem problem;
    Method method;
  };

  std::array<Answer, 8> answers_;
  std::size_t oldest_ = 0;
};

}  // namespace tagwire::mpi
