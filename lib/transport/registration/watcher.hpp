// Learns from the kernel, through a userfaultfd, which of the process's pages have gone.
#pragma once

#include <array>
#include <atomic>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>

#include "lib/base/system.hpp"

namespace tagwire::registration {

struct Range {
  std::uintptr_t start;
  std::uintptr_t end;

  auto operator<=>(const Range&) const = default;
};

/// A memfd whose name ends in this can be watched. Its maker promises that pages leave it only by
/// madvise() in this process, which the kernel reports.
inline std::string watchable_memfd_suffix() { return "-heap-of-" + std::to_string(getpid()); }

/// A mapping can belong to only one userfaultfd, so all caches share one watcher, and each follows
/// its numbered losses at its own pace. Any thread may call it.
class Watcher {
 public:
  static constexpr std::size_t losses_kept = 4096;

  /// Starts it on first use, for the life of the process. Null if the kernel refuses.
  static Watcher* shared();

  /// False if the pages could go unnoticed: they are neither private and anonymous nor in a
  /// watchable memfd, or another userfaultfd has them.
  bool watch(Range range);

  /// True if every unmapping that has taken effect is among the losses. One cheap system call.
  [[nodiscard]] bool settle() const;

  [[nodiscard]] std::uint64_t losses() const { return losses_; }
  /// All of memory if that loss has been overwritten.
  [[nodiscard]] Range loss(std::uint64_t number) const;

 private:
  struct Slot {
    std::atomic<std::uintptr_t> start;
    std::atomic<std::uintptr_t> end;
  };

  explicit Watcher(Fd events) : events_(std::move(events)) {}
  static Watcher* start();
  void read_events();
  void record(Range range);
  void await_reader() const;

  Fd events_;
  /// Odd while the reader starts, and while it may hold events that it has not recorded.
  std::atomic<std::uint64_t> phase_ = 1;
  std::atomic<std::uint64_t> losses_ = 0;
  std::array<Slot, losses_kept> ring_{};
};

}  // namespace tagwire::registration
