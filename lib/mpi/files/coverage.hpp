// Which bytes of a buffer have been given data, as one bit for each.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace tagwire::mpi {

class Coverage {
 public:
  /// None of `size` bytes is covered.
  void reset(std::size_t size) {
    words_.assign(size / bits + 1, 0);
    size_ = size;
  }

  /// `length` is not zero.
  void cover(std::size_t start, std::size_t length) {
    const std::size_t last = start + length - 1;
    const std::uint64_t head = all << (start % bits);
    const std::uint64_t tail = all >> (bits - 1 - last % bits);
    std::uint64_t* const first_word = &words_[start / bits];
    std::uint64_t* const last_word = &words_[last / bits];
    if (first_word == last_word) return void(*first_word |= head & tail);
    *first_word |= head;
    std::fill(first_word + 1, last_word, all);
    *last_word |= tail;
  }

  /// The first byte from `start` on that is `covered`, or else the size.
  [[nodiscard]] std::size_t find(bool covered, std::size_t start) const {
    const std::uint64_t flip = covered ? 0 : all;
    std::size_t index = start / bits;
    std::uint64_t word = (words_[index] ^ flip) & (all << (start % bits));
    while (word == 0 && ++index < words_.size()) word = words_[index] ^ flip;
    return std::min(index * bits + std::countr_zero(word), size_);
  }

 private:
  static constexpr std::size_t bits = 64;
  static constexpr std::uint64_t all = ~std::uint64_t{0};

  std::vector<std::uint64_t> words_;
  std::size_t size_ = 0;
};

}  // namespace tagwire::mpi
