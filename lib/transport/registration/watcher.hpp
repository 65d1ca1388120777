// Learns from the kernel, through a userfaultfd, which of the process's pages have gone.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

#include "lib/base/system.hpp"
#include "lib/transport/registration/losses.hpp"

namespace tagwire::registration {

/// A mapping can belong to only one userfaultfd, so all caches share one watcher. Any thread may
/// call it.
class Watcher {
 public:
  /// Why nothing could be watched, or nothing. It tries one page, and starts no thread.
  static std::string_view obstacle();

  /// Starts it on first use, for the life of the process. Null if the kernel refuses.
  static Watcher* shared();

  /// False if the pages could go unnoticed: they are not private and anonymous, or another
  /// userfaultfd has them.
  bool watch(Range range);

  /// True if every unmapping that has taken effect is among the losses. One cheap system call.
  [[nodiscard]] bool settle() const;

  [[nodiscard]] const Losses& losses() const { return losses_; }

 private:
  explicit Watcher(Fd events) : events_(std::move(events)) {}
  static Watcher* start();
  void read_events();
  void await_reader() const;

  Fd events_;
  /// Odd while the reader starts, and while it may hold events that it has not recorded.
  std::atomic<std::uint64_t> phase_ = 1;
  Losses losses_;
};

}  // namespace tagwire::registration
