// How the queues of one rank make progress for those that no thread is driving.
#pragma once

#include <poll.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "lib/base/clock.hpp"

namespace tagwire {

class Waiter;

/// One queue's view of the others. progress() and sleep() must not be called under that queue's
/// lock, since a sibling's callbacks may want it.
class Siblings {
 public:
  /// Before any wait. `all` has the owner of this at `index`.
  void set(const std::vector<Waiter*>& all, int index);

  [[nodiscard]] bool empty() const { return others_.empty(); }
  /// Even calls that never last until a look must make progress for them now and then.
  bool progress_is_owed() { return !others_.empty() && ++calls_ == 0; }
  /// Returns whether anything happened.
  bool progress(Instant now);
  /// Sleeps on `watched`, and on the siblings that no other thread drives. Returns whether anything
  /// happened in those.
  bool sleep(std::vector<pollfd>& watched, Duration longest);
  /// Whether nothing would happen in them until a new message comes.
  bool at_rest();

  /// The next event in any sibling will wake this queue's sleeper.
  void listen();
  [[nodiscard]] bool has_listeners() const {
    return listeners_.load(std::memory_order_relaxed) != 0;
  }
  void wake_listeners();

 private:
  static bool progress_sibling(Waiter& sibling, Instant now);

  std::vector<Waiter*> others_;
  std::uint64_t own_bit_ = 0;
  std::atomic<std::uint64_t> listeners_ = 0;  ///< The bits of siblings.
  std::uint8_t calls_ = 0;
  alignas(64) std::atomic<Instant> next_progress_{};  ///< Of this queue, by any sibling.
};

}  // namespace tagwire
