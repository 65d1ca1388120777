// One rank's place in the patterns that the algorithms share.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace tagwire::mpi {

struct Subtree {
  int leader;
  int first;
  int ranks;
};

/// A k-nomial tree whose subtrees are runs of consecutive ranks, whatever the root. That keeps
/// reductions in rank order, and a subtree's data in one piece.
class Tree {
 public:
  /// Aligned runs of 1, `radix`, `radix`^2, ... ranks merge, `radix` at a time. That is a power of
  /// two. A run is led by the root if it holds it, and otherwise by its first rank.
  Tree(int rank, int size, int root, int radix)
      : rank_(rank), size_(size), root_(root), radix_(radix) {
    while (reach_ < size && run_with(rank, reach_ * radix).leader == rank) reach_ *= radix;
  }

  [[nodiscard]] bool is_root() const { return rank_ == root_; }
  [[nodiscard]] int parent() const { return run_with(rank_, reach_ * radix_).leader; }
  [[nodiscard]] Subtree own() const { return run_with(rank_, reach_); }

  /// Calls `visit(count, own, run_at)` for each merger that this rank leads, the smallest first.
  /// It leads the one at `own` of `count` runs, which `run_at` gives.
  template <class Visit>
  void for_each_merger(const Visit& visit) const {
    for (std::int64_t width = 1; width < reach_; width *= radix_) visit_merger(width, visit);
  }

  /// Those with the most ranks come first.
  template <class Visit>
  void for_each_child(const Visit& visit) const {
    for (std::int64_t width = reach_ / radix_; width > 0; width /= radix_) {
      visit_merger(width, [&](int count, int own, const auto& run_at) {
        for (int place = 0; place < count; ++place) {
          if (place != own) visit(run_at(place));
        }
      });
    }
  }

 private:
  [[nodiscard]] Subtree run_with(std::int64_t rank, std::int64_t width) const {
    const auto first = static_cast<int>(rank & -width);
    return {root_ >= first && root_ < first + width ? root_ : first, first,
            static_cast<int>(std::min<std::int64_t>(width, size_ - first))};
  }

  template <class Visit>
  void visit_merger(std::int64_t width, const Visit& visit) const {
    const Subtree merged = run_with(rank_, width * radix_);
    const int bits = std::countr_zero(static_cast<std::uint64_t>(width));
    if (merged.ranks <= width) return;
    visit(((merged.ranks - 1) >> bits) + 1, (rank_ - merged.first) >> bits,
          [&](int place) { return run_with(merged.first + place * width, width); });
  }

  int rank_;
  int size_;
  int root_;
  int radix_;
  std::int64_t reach_ = 1;  ///< The width of the longest run that this rank leads.
};

/// A tree in which no rank has more than `fan_out` children, so that a pipeline flows evenly. With
/// one it is the chain of the ranks from the root upwards, and round.
class PipelineTree {
 public:
  PipelineTree(int rank, int size, int root, int fan_out)
      : size_(size), root_(root), fan_out_(fan_out), place_((rank - root + size) % size) {}

  [[nodiscard]] bool is_root() const { return place_ == 0; }
  [[nodiscard]] int parent() const { return rank_at((place_ - 1) / fan_out_); }
  [[nodiscard]] int children() const {
    return std::clamp(size_ - 1 - place_ * fan_out_, 0, fan_out_);
  }
  [[nodiscard]] int child(int index) const { return rank_at(place_ * fan_out_ + 1 + index); }

 private:
  [[nodiscard]] int rank_at(int place) const { return (root_ + place) % size_; }

  int size_;
  int root_;
  int fan_out_;
  int place_;
};

/// Recursive doubling and halving need a power of two of players. To leave that many, the first few
/// odd ranks stand in for their even neighbours.
struct Players {
  explicit Players(int ranks)
      : count(std::bit_floor(static_cast<unsigned>(ranks))), pairs(ranks - count) {}

  [[nodiscard]] int rank_of(int player) const {
    return player < pairs ? 2 * player + 1 : player + pairs;
  }
  [[nodiscard]] int first_rank_of(int player) const { return player + std::min(player, pairs); }
  [[nodiscard]] int player_of(int rank) const { return rank < 2 * pairs ? rank / 2 : rank - pairs; }

  int count;
  int pairs;
};

}  // namespace tagwire::mpi
