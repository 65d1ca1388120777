// An ordered set of ranks, which keeps ranges as ranges.
#pragma once

#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace tagwire {

/// Numbers from 0 up, each at a place from 0 to size() - 1. It never changes, and copies share its
/// memory. One strided range takes none, and a large set of a few ranges hardly any. Any other set
/// takes 10 bytes a member. Going from a place to its rank, or back, costs the same at any size.
class Ranks {
 public:
  class Builder;
  class Iterator;

  struct Range {
    [[nodiscard]] int operator[](int place) const { return first + place * stride; }
    [[nodiscard]] int place_of(int rank) const;
    bool operator==(const Range&) const = default;

    int first = 0;
    int size = 0;
    int stride = 1;  ///< Never zero.
  };

  static constexpr int absent = -1;

  constexpr Ranks() = default;
  explicit Ranks(std::span<const int> list);
  static Ranks range(int first, int size, int stride = 1) {
    Ranks ranks;
    ranks.head_ = {size > 0 ? first : 0, size, size > 1 ? stride : 1};
    ranks.size_ = size;
    return ranks;
  }

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] int front() const { return (*this)[0]; }
  [[nodiscard]] int back() const { return (*this)[size_ - 1]; }
  [[nodiscard]] Iterator begin() const;
  [[nodiscard]] Iterator end() const;

  /// Gives the rank at `place`, or false if there is no such place. It makes no call, so that a
  /// send keeps its arguments in registers.
  [[nodiscard, gnu::always_inline]] bool find(int place, int& rank) const {
    if (is_below(place, head_.size)) [[likely]] {
      rank = head_[place];
    } else if (is_below(place, listed_)) [[likely]] {
      rank = table_[place];
    } else if (is_below(place, size_)) {
      const Range* range = shared_->ranges.data();
      for (; place >= range->size; ++range) place -= range->size;
      rank = (*range)[place];
    } else {
      return false;
    }
    return true;
  }
  [[nodiscard]] int operator[](int place) const {
    int rank = absent;
    static_cast<void>(find(place, rank));
    return rank;
  }

  /// Or `absent`.
  [[nodiscard]] int place_of(int rank) const {
    return shared_ ? shared_place_of(rank) : head_.place_of(rank);
  }
  [[nodiscard]] bool contains(int rank) const { return place_of(rank) != absent; }

  /// The ranks at `places`, which must all exist.
  [[nodiscard]] Ranks select(const Ranks& places) const;
  [[nodiscard]] Ranks slice(int place, int count) const { return select(range(place, count)); }
  /// The places of `members`, or nothing if one is absent.
  [[nodiscard]] std::optional<Ranks> places_of(const Ranks& members) const;
  /// A rank that was given twice. A set that has one is good for nothing else.
  [[nodiscard]] std::optional<int> repeated() const;

  /// Null unless it is a single range.
  [[nodiscard]] const Range* as_range() const { return shared_ ? nullptr : &head_; }
  /// Calls `visit` with ranges that make it up, none of them empty.
  template <class Visit>
  void for_each_range(const Visit& visit) const {
    for (int place = 0; place < listed_; ++place) visit(Range{table_[place], 1});
    for (const Range& range : ranges()) visit(range);
  }

  bool operator==(const Ranks& other) const;

 private:
  /// Has either `ranges`, or the other two.
  struct Shared {
    std::vector<Range> ranges;
    std::vector<int> table;
    std::vector<int> index;  ///< Places in `table`, hashed by their ranks with linear probing.
  };

  static bool is_below(int place, int limit) {
    return static_cast<unsigned>(place) < static_cast<unsigned>(limit);
  }
  [[nodiscard]] std::span<const Range> ranges() const {
    if (shared_) return shared_->ranges;
    return {&head_, empty() ? 0U : 1U};
  }
  [[nodiscard]] int shared_place_of(int rank) const;

  Range head_;      ///< The first range. Empty if there is a table.
  int listed_ = 0;  ///< The size of that.
  const int* table_ = nullptr;
  int size_ = 0;
  std::shared_ptr<const Shared> shared_;
};

inline int Ranks::Range::place_of(int rank) const {
  if (rank < 0) return absent;
  const int distance = rank - first;
  if (stride == 1) return is_below(distance, size) ? distance : absent;
  return distance % stride == 0 && is_below(distance / stride, size) ? distance / stride : absent;
}

/// Finds the ranges in what it is given. Equal sets come out alike, however they were cut up.
class Ranks::Builder {
 public:
  void add(int rank);
  void add(const Range& range);
  void add(const Ranks& ranks) {
    ranks.for_each_range([&](const Range& range) { add(range); });
  }

  [[nodiscard]] int size() const { return size_; }
  /// Its last use.
  [[nodiscard]] Ranks finish();

 private:
  void list_ranges();

  std::vector<Range> ranges_;
  Range last_;              ///< Follows those.
  std::vector<int> table_;  ///< Takes the place of both, once there are too many.
  int size_ = 0;
};

class Ranks::Iterator {
 public:
  using iterator_category = std::input_iterator_tag;
  using value_type = int;
  using difference_type = std::ptrdiff_t;
  using pointer = void;
  using reference = int;

  Iterator() = default;
  Iterator(const Ranks& ranks, int place) : ranks_(&ranks), place_(place) {}

  int operator*() const { return (*ranks_)[place_]; }
  Iterator& operator++() {
    ++place_;
    return *this;
  }
  Iterator operator++(int) { return {*ranks_, place_++}; }
  bool operator==(const Iterator& other) const { return place_ == other.place_; }

 private:
  const Ranks* ranks_ = nullptr;
  int place_ = 0;
};

inline Ranks::Iterator Ranks::begin() const { return {*this, 0}; }
inline Ranks::Iterator Ranks::end() const { return {*this, size_}; }

}  // namespace tagwire
