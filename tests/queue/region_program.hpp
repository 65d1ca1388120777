// Random operations on a region, and a sequential model of what they must do.
#pragma once

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "tagwire/region.hpp"

namespace tagwire::test {

struct RegionStep {
  enum class Kind : std::uint8_t { put, get, accumulate, compare_swap };

  Kind kind;
  std::size_t offset;
  std::size_t size;
  AtomicOp op = AtomicOp::none;   ///< On unsigned 32-bit elements, at any alignment.
  std::vector<std::byte> data{};  ///< A compare-and-swap has the expected value, then the desired.
  std::vector<std::byte> expected{};  ///< Empty if it fetches nothing.
  std::vector<std::byte> result{};
};

/// Has a stretch of a region to itself, which starts as zeros.
class RegionProgram {
 public:
  static constexpr std::size_t cells = 8;

  RegionProgram(std::uint64_t seed, std::size_t cell_size)
      : model(cells * cell_size), random_(seed), cell_size_(cell_size) {}

  /// What may lie between two flushes: on each cell one put, one get, or atomic operations.
  std::vector<RegionStep> next_epoch() {
    std::vector<RegionStep> steps;
    for (std::size_t start = 0; start < model.size(); start += cell_size_) {
      const std::size_t choice = below(4);
      if (choice < 2) steps.push_back(copy(start, choice == 0));
      const std::size_t first = start + below(4);
      for (std::size_t left = choice == 2 ? below(8) : 0; left > 0; --left) {
        steps.push_back(below(4) == 0 ? compare_swap(first) : accumulate(first));
      }
    }
    for (RegionStep& step : steps) step.result.assign(step.expected.size(), std::byte{0x5a});
    return steps;
  }

  std::vector<std::byte> model;

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  std::size_t any_size(std::size_t most) {
    return 1 + below(below(2) == 0 ? std::min<std::size_t>(most, 4) : most);
  }
  std::vector<std::byte> noise(std::size_t size) {
    std::vector<std::byte> bytes(size);
    std::uint64_t word = random_();
    for (std::byte& byte : bytes) byte = std::byte((word = word * 6364136223846793005 + 1) >> 56);
    return bytes;
  }
  [[nodiscard]] std::vector<std::byte> held(const RegionStep& step) const {
    return {&model[step.offset], &model[step.offset] + step.size};
  }

  RegionStep copy(std::size_t start, bool puts) {
    const std::size_t size = any_size(cell_size_);
    RegionStep step{puts ? RegionStep::Kind::put : RegionStep::Kind::get,
                    start + below(cell_size_ - size + 1), size};
    if (puts) std::ranges::copy(step.data = noise(size), &model[step.offset]);
    if (!puts) step.expected = held(step);
    return step;
  }

  RegionStep accumulate(std::size_t first) {
    constexpr AtomicOp ops[] = {AtomicOp::sum, AtomicOp::max, AtomicOp::bit_xor, AtomicOp::replace,
                                AtomicOp::none};
    RegionStep step{RegionStep::Kind::accumulate, first, 4 * any_size(cell_size_ / 4 - 1),
                    ops[below(5)]};
    step.data = noise(step.size);
    if (step.op == AtomicOp::none || below(2) == 0) step.expected = held(step);
    for (std::size_t at = 0; at < step.size; at += 4) {
      std::uint32_t value = 0;
      std::uint32_t operand = 0;
      std::memcpy(&value, &model[first + at], 4);
      std::memcpy(&operand, &step.data[at], 4);
      if (step.op == AtomicOp::sum) value += operand;
      if (step.op == AtomicOp::max) value = std::max(value, operand);
      if (step.op == AtomicOp::bit_xor) value ^= operand;
      if (step.op == AtomicOp::replace) value = operand;
      std::memcpy(&model[first + at], &value, 4);
    }
    return step;
  }

  RegionStep compare_swap(std::size_t first) {
    RegionStep step{RegionStep::Kind::compare_swap, first, std::size_t{1} << below(5)};
    step.expected = held(step);
    step.data = noise(2 * step.size);
    if (below(2) == 0) std::ranges::copy(step.expected, step.data.begin());
    if (std::ranges::equal(step.expected, std::span{step.data}.first(step.size))) {
      std::copy_n(&step.data[step.size], step.size, &model[first]);
    }
    return step;
  }

  std::mt19937_64 random_;
  std::size_t cell_size_;
};

}  // namespace tagwire::test
