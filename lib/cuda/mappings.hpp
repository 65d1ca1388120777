// The allocations of the node's other processes that this one has mapped.
#pragma once

#include <list>

#include "lib/cuda/context.hpp"

namespace tagwire::cuda {

/// Opening a handle is slow, so mappings are kept, and the least recently used is closed first.
/// Any thread may call it.
class Mappings {
 public:
  /// `length` bytes at the export's offset, for the context of `user`.
  [[nodiscard]] gpu::Mapping map(const gpu::Export& peers, std::size_t length,
                                 const gpu::Allocation& user);
  void close_idle();

 private:
  /// Each keeps a block of the peer's alive, even after the peer has freed it.
  static constexpr std::size_t capacity = 64;
  /// Devices without peer access refuse every time.
  static constexpr int most_refusals = 3;

  struct Entry {
    [[nodiscard]] bool idle() const { return memory.use_count() <= 1; }

    gpu::Export peers;
    Context* context;
    std::shared_ptr<std::byte> memory{};  ///< Null while it is refused.
    int refusals = 0;
  };

  Entry& entry_for(const gpu::Export& peers, Context& context);
  void open(Entry& entry);

  std::mutex mutex_;
  std::list<Entry> entries_;  ///< The most recently used is last.
};

}  // namespace tagwire::cuda
