// Which ranks share a node.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "lib/base/ranks.hpp"

namespace tagwire {

/// How the ranks from 0 to size() - 1 are spread over nodes, which it numbers in the order of their
/// first ranks. It never changes, and copies share its memory. Equal blocks and a round robin take
/// none, unequal blocks 10 bytes a node, and anything else 8 more for each rank.
class NodeLayout {
 public:
  /// Gives the same value for the ranks of one node, and another for each other node.
  using NodeKey = std::function<std::uint64_t(int rank)>;

  constexpr NodeLayout() = default;
  NodeLayout(int size, const NodeKey& key_of);
  /// In both, the last nodes may have fewer ranks.
  static NodeLayout blocks(int size, int per_node);
  static NodeLayout round_robin(int size, int nodes);

  /// The layout of `members`, by their places. One from size() up has a node to itself.
  [[nodiscard]] NodeLayout part(const Ranks& members) const;

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] int count() const { return firsts_.size(); }
  [[nodiscard]] const Ranks& firsts() const { return firsts_; }
  /// Whether each node has one run of ranks.
  [[nodiscard]] bool consecutive() const { return form_ <= Form::runs; }
  /// The most ranks that a node has.
  [[nodiscard]] int largest() const { return largest_; }

  [[nodiscard]] int node_of(int rank) const;
  [[nodiscard]] int size_of(int node) const;
  // A node's ranks are in ascending order.
  [[nodiscard]] Ranks ranks_on(int node) const;
  [[nodiscard]] int rank_at(int node, int place) const;

 private:
  enum class Form : std::uint8_t { blocks, runs, round_robin, scattered };

  struct Tables {
    std::vector<int> node_of_rank;
    std::vector<int> by_node;  ///< All ranks.
    std::vector<int> starts;   ///< Of each node in `by_node`, and then its end.
  };

  // These succeed only if the keys of the nodes ascend.
  bool take_runs(const NodeKey& key_of);
  bool take_round_robin(const NodeKey& key_of);
  void take_tables(std::vector<int> node_of_rank, int nodes);
  [[nodiscard]] std::span<const int> listed_on(int node) const;

  Form form_ = Form::blocks;
  int size_ = 0;
  int largest_ = 0;
  Ranks firsts_;
  std::shared_ptr<const Tables> tables_;  ///< If scattered.
};

}  // namespace tagwire
