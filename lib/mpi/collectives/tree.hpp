// One rank's place in a binomial tree whose subtrees are runs of consecutive ranks, whatever the
// root. That keeps reductions in rank order, and a subtree's data in one piece.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace tagwire::mpi {

struct Subtree {
  int leader;
  int first;
  int ranks;
};

class Tree {
 public:
  /// Aligned runs of 1, 2, 4, ... ranks merge in pairs. A run is led by the root if it holds it,
  /// and otherwise by its first rank.
  Tree(int rank, int size, int root) {
    const auto run_at = [&](std::int64_t first, std::int64_t width) {
      const bool has_root = root >= first && root < first + width;
      return Subtree{has_root ? root : static_cast<int>(first), static_cast<int>(first),
                     static_cast<int>(std::min(width, size - first))};
    };
    own_ = run_at(rank, 1);
    for (std::int64_t width = 1; width < size; width *= 2) {
      const Subtree merged = run_at(rank & -(2 * width), 2 * width);
      if (merged.leader != rank) {
        parent_ = merged.leader;
        break;
      }
      const std::int64_t sibling = own_.first ^ width;
      if (sibling < size) children_[child_count_++] = run_at(sibling, width);
      own_ = merged;
    }
  }

  [[nodiscard]] bool is_root() const { return parent_ < 0; }
  [[nodiscard]] int parent() const { return parent_; }
  [[nodiscard]] const Subtree& own() const { return own_; }
  /// Nearest first: each adjoins this rank and the children before it.
  [[nodiscard]] std::span<const Subtree> children() const {
    return {children_.data(), child_count_};
  }

 private:
  int parent_ = -1;
  Subtree own_;
  std::array<Subtree, 31> children_;
  std::size_t child_count_ = 0;
};

}  // namespace tagwire::mpi
