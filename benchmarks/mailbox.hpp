// The buffers of a benchmark, and the validation of what passes through them.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

namespace bench {

/// Names the content of one message.
inline std::uint64_t seed_of(std::uint64_t step, int sender, int slot) {
  return (step * 1000003 + sender) * 1000033 + slot;
}

/// Heap memory from `offset` bytes into a page, already touched, cut into slots of one message
/// each.
class Mailbox {
 public:
  /// Without `distinct`, all slots are the same bytes, as in the OSU benchmarks.
  Mailbox(std::size_t length, std::size_t slots, bool distinct, std::size_t offset,
          bool from_mpi = false)
      : length_(length), stride_(distinct ? length : 0) {
    constexpr std::size_t page = 4096;
    const std::size_t total = ((offset + (distinct ? slots : 1) * length) / page + 1) * page;
    std::size_t room = total + page;
    void* start = from_mpi ? nullptr : std::malloc(room);
    if (from_mpi)
      MPI_Alloc_mem(static_cast<MPI_Aint>(room), MPI_INFO_NULL, static_cast<void*>(&start));
    if (start == nullptr) throw std::bad_alloc();
    memory_ = {start, Free{from_mpi}};
    first_ = static_cast<unsigned char*>(std::align(page, total, start, room));
    std::memset(first_, 'a', total);
    first_ += offset;
  }

  [[nodiscard]] unsigned char* slot(std::size_t index) const { return first_ + index * stride_; }

  /// Fills a slot with bytes that depend on `seed` and on their position.
  void write(std::size_t index, std::uint64_t seed) const {
    for_each_word(slot(index), seed, [](unsigned char* at, std::uint64_t word, std::size_t bytes) {
      std::memcpy(at, &word, bytes);
    });
  }

  /// Reads every byte of a slot, and tells whether it is what write() makes of `seed`.
  [[nodiscard]] bool holds(std::size_t index, std::uint64_t seed) const {
    std::uint64_t difference = 0;
    for_each_word(slot(index), seed, [&](unsigned char* at, std::uint64_t word, std::size_t bytes) {
      std::uint64_t found = word;
      std::memcpy(&found, at, bytes);
      difference |= found ^ word;
    });
    return difference == 0;
  }

 private:
  struct Free {
    void operator()(void* memory) const {
      from_mpi ? void(MPI_Free_mem(memory)) : std::free(memory);
    }
    bool from_mpi;
  };

  template <class Visit>
  void for_each_word(unsigned char* bytes, std::uint64_t seed, const Visit& visit) const {
    const std::size_t length = length_;  // A local, which stores through `bytes` cannot alias.
    std::uint64_t word = seed * 0x9e3779b97f4a7c15;
    for (std::size_t i = 0; i < length / 8; ++i, word += 0xd1b54a32d192ed03) {
      visit(bytes + i * 8, word, 8);
    }
    visit(bytes + length / 8 * 8, word, length % 8);
  }

  std::size_t length_;
  std::size_t stride_;
  std::unique_ptr<void, Free> memory_{nullptr, Free{false}};
  unsigned char* first_ = nullptr;
};

}  // namespace bench
