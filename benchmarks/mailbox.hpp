// The buffers of a benchmark, and the validation of what passes through them.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>

#include "benchmark.hpp"
#include "device.hpp"

namespace bench {

/// Names the content of one message.
inline std::uint64_t seed_of(std::uint64_t step, int sender, int slot) {
  return (step * 1000003 + sender) * 1000033 + slot;
}

/// Memory from `offset` bytes into a page, already touched, cut into slots of one message
/// each. A device's has a twin on the host, in which messages are written and checked.
class Mailbox {
 public:
  /// Without `distinct`, all slots are the same bytes, as in the OSU benchmarks.
  Mailbox(std::size_t length, std::size_t slots, bool distinct, std::size_t offset,
          Memory kind = Memory::heap)
      : length_(length), stride_(distinct ? length : 0) {
    const bool from_mpi = kind == Memory::mpi;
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
    if (kind == Memory::device) {
      device_ = allocate_on_device(total);
      copy_with_device(device_.get(), first_, total);
    }
    given_ = (device_ ? device_.get() : first_) + offset;
    first_ += offset;
  }

  /// What MPI is given.
  [[nodiscard]] unsigned char* slot(std::size_t index) const { return given_ + index * stride_; }
  /// What the processor may touch.
  [[nodiscard]] unsigned char* on_host(std::size_t index) const { return first_ + index * stride_; }

  void upload(std::size_t index) const {
    if (device_) copy_with_device(slot(index), on_host(index), length_);
  }
  void download(std::size_t index) const {
    if (device_) copy_with_device(on_host(index), slot(index), length_);
  }

  /// Fills a slot with bytes that depend on `seed` and on their position.
  void write(std::size_t index, std::uint64_t seed) const {
    for_each_word(on_host(index), seed,
                  [](unsigned char* at, std::uint64_t word, std::size_t bytes) {
                    std::memcpy(at, &word, bytes);
                  });
    upload(index);
  }

  /// Reads every byte of a slot, and tells whether it is what write() makes of `seed`.
  [[nodiscard]] bool holds(std::size_t index, std::uint64_t seed) const {
    download(index);
    std::uint64_t difference = 0;
    for_each_word(on_host(index), seed,
                  [&](unsigned char* at, std::uint64_t word, std::size_t bytes) {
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
  std::shared_ptr<unsigned char> device_;
  unsigned char* first_ = nullptr;
  unsigned char* given_ = nullptr;
};

}  // namespace bench
