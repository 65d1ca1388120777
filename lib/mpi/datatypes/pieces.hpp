// The contiguous pieces of a buffer, in the order of its message.
#pragma once

#include <algorithm>
#include <vector>

#include "lib/mpi/datatypes/datatype.hpp"

namespace tagwire::mpi {

class Pieces {
 public:
  explicit Pieces(const Elements& elements) {
    if (elements.contiguous()) {
      address_ = bits_of(elements.data());
      length_ = elements.bytes();
    } else if (elements.bytes() > 0) {
      const Datatype& type = elements.type();
      const bool solid = type.plan.empty();
      whole_ = {solid ? type.true_lb : 0, type.size, elements.count(), type.extent, 0,
                solid ? nullptr : &type};
      levels_.push_back({{&whole_, 1}, bits_of(elements.base())});
      next();
    }
  }
  Pieces(const Pieces&) = delete;
  Pieces& operator=(const Pieces&) = delete;

  /// How many there are at most.
  static std::size_t count(const Elements& elements) {
    return elements.contiguous() ? 1 : elements.count() * count(elements.type());
  }

  /// Of what is left of the current piece.
  [[nodiscard]] std::uintptr_t address() const { return address_; }
  [[nodiscard]] std::size_t length() const { return length_; }

  void skip(std::size_t bytes) {
    while (length_ > 0 && bytes >= length_) {
      bytes -= length_;
      next();
    }
    address_ += bytes;
    length_ -= std::min(bytes, length_);
  }

 private:
  /// What is left of one element's plan.
  struct Level {
    std::span<const Run> runs;
    std::uintptr_t origin;
    std::size_t block = 0;
  };

  static std::size_t count(const Datatype& type) {
    std::size_t pieces = type.plan.empty() ? 1 : 0;
    for (const Run& run : type.plan)
      pieces += run.count * (run.inner != nullptr ? count(*run.inner) : 1);
    return pieces;
  }

  void next() {
    for (length_ = 0; length_ == 0 && !levels_.empty();) {
      Level& level = levels_.back();
      const Run& run = level.runs.front();
      address_ = level.origin + run.offset + level.block * run.stride;
      if (++level.block == run.count) level = {level.runs.subspan(1), level.origin};
      if (level.runs.empty()) levels_.pop_back();
      if (run.inner != nullptr) {
        levels_.push_back({run.inner->plan, address_});
      } else {
        length_ = run.length;
      }
    }
  }

  std::uintptr_t address_ = 0;
  std::size_t length_ = 0;
  Run whole_{};
  std::vector<Level> levels_;
};

}  // namespace tagwire::mpi
