// A view: the bytes of a file that a filetype, tiled from a displacement, lets a rank see. An
// offset counts the bytes of the file, and a position those of the view.
#pragma once

#include "lib/mpi/datatypes/derived.hpp"

namespace tagwire::mpi {

/// A stretch of a view, as runs whose offsets are the file's and that have no inner types.
class FileRuns {
 public:
  [[nodiscard]] std::vector<Run>& runs() { return type_.runs; }
  /// Where they lie in a buffer that holds the file from `start` on. Valid until the runs change.
  [[nodiscard]] Elements in(std::byte* buffer, std::size_t start);

 private:
  Derived type_;
};

class View {
 public:
  /// How the pieces of a filetype follow each other, from the best case to the worst.
  enum class Order : std::uint8_t { ascending, overlapping, descending };

  /// All bytes of the file.
  View() = default;
  /// The filetype has the extents that it has in the file, and no negative displacement.
  View(std::size_t displacement, const Datatype& filetype);

  [[nodiscard]] Order order() const { return order_; }
  /// How many positions have an offset.
  [[nodiscard]] std::size_t capacity() const { return tiles_.bytes(); }
  [[nodiscard]] bool contiguous() const { return tiles_.count <= 1 && tiles_.inner == nullptr; }
  [[nodiscard]] std::size_t mean_piece() const { return mean_piece_; }
  /// Whether the offsets of all positions below `end` ascend.
  [[nodiscard]] bool ascends_until(std::size_t end) const {
    return order_ == Order::ascending && (!tiles_overlap_ || end <= tiles_.length);
  }

  // These two take logarithmic time.
  /// `position` is below the capacity, unless that is zero.
  [[nodiscard]] std::size_t offset_of(std::size_t position) const {
    return contiguous() ? tiles_.offset + position : search_offset(position);
  }
  /// The first position at or after an offset, among those that ascend.
  [[nodiscard]] std::size_t position_of(std::size_t offset) const;

  /// Replaces `runs` by those of `bytes` from `position` on, stopping early if it has `most`.
  void list(std::size_t position, std::size_t bytes, std::vector<Run>& runs,
            std::size_t most = SIZE_MAX) const;

 private:
  [[nodiscard]] std::size_t search_offset(std::size_t position) const;

  TypeHold filetype_{nullptr};
  Run tiles_{0, INT64_MAX};
  Order order_ = Order::ascending;
  bool tiles_overlap_ = false;
  std::size_t mean_piece_ = INT64_MAX;
};

}  // namespace tagwire::mpi
