// Users' memory that peers on the node can map, so that copying it takes no system call.
//
// Large blocks are stretches of one memfd for the process, which never shrinks. A key is an offset
// in it plus one; 0 is for any other memory.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <shared_mutex>

#include "lib/base/bytes.hpp"
#include "transports/shm/segment.hpp"

namespace tagwire::shm {

class Heap {
 public:
  static Heap& own();

  /// Null if there is no memory. `alignment` is a power of two.
  [[nodiscard]] void* allocate(std::size_t bytes, std::size_t alignment);
  void release(void* memory);

  [[nodiscard]] std::uint64_t key_of(Bytes buffer);
  /// Throws Error.
  [[nodiscard]] FileAddress file();

 private:
  struct Block {
    std::size_t length;
    std::uint64_t key;  ///< 0 if it came through a fork.
  };

  Heap();
  void* map_block(std::size_t length);
  void add_gap(std::size_t offset, std::size_t length);
  void open();

  std::shared_mutex mutex_;
  std::atomic<bool> used_ = false;
  Fd memfd_;
  std::uint64_t name_ = 0;
  std::size_t size_ = 0;
  std::map<std::uintptr_t, Block, std::greater<>> blocks_;  ///< By address.
  std::map<std::size_t, std::size_t> gaps_;                 ///< Lengths by offset.
};

/// Our view of a peer's heap. It holds no descriptor.
class HeapView {
 public:
  HeapView() = default;
  HeapView(const HeapView&) = delete;
  HeapView& operator=(const HeapView&) = delete;
  ~HeapView() { close(); }

  explicit operator bool() const { return !bytes_.empty(); }
  void open(const Fd& memfd);
  void close();
  /// Null if the bytes cannot be mapped. Valid until the next call.
  [[nodiscard]] std::byte* reach(std::uint64_t key, std::size_t length);

 private:
  MutableBytes bytes_;
};

}  // namespace tagwire::shm
