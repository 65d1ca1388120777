// A queue of the job, and all that the communicators on it need for a message. Threads on separate
// channels share no lock.
#pragma once

#include <bit>
#include <cstdint>

#include "lib/base/biased_lock.hpp"
#include "lib/mpi/handle_table.hpp"

namespace tagwire::mpi {

struct Pending;
struct Probed;
class Schedule;

struct Channel {
  /// No other lock may be taken under it, so nothing is destroyed under it.
  struct Turn : BiasedLock::Hold {
    explicit Turn(Channel& channel, bool threaded = runtime.threaded)
        : Hold(threaded ? &channel.lock : nullptr) {}
  };

  Queue* queue = nullptr;
  int index = 0;
  // These need a Turn.
  Stock<Pending> requests;
  Stock<Probed> messages;
  Schedule* spare_schedules = nullptr;

  BiasedLock lock;
};

/// For the calls that depend on several channels at once.
class ChannelSet {
 public:
  static ChannelSet all() {
    ChannelSet set;
    for (const Channel& channel : runtime.channels) set.add(channel);
    return set;
  }

  void add(const Channel& channel) { bits_ |= std::uint64_t{1} << channel.index; }

  /// Returns whether anything happened.
  bool progress() const {  // NOLINT(modernize-use-nodiscard)
    bool happened = first().progress();
    for (std::uint64_t rest = bits_ & (bits_ - 1); rest != 0; rest &= rest - 1) {
      happened |= runtime.channels[std::countr_zero(rest)].queue->progress();
    }
    return happened;
  }

  /// A wait on one queue serves the others too, but only every few microseconds.
  template <class Ready>
  void wait_until(const Ready& ready) const {
    if (std::popcount(bits_) <= 1) {
      first().wait_until(ready);
      return;
    }
    constexpr int rounds_of_all = 200;
    for (int round = 0; round < rounds_of_all; ++round) {
      if (ready()) return;
      progress();
    }
    first().wait_across_queues(ready);
  }

 private:
  /// An empty set stands for the first channel.
  [[nodiscard]] Queue& first() const {
    return *runtime.channels[bits_ == 0 ? 0 : std::countr_zero(bits_)].queue;
  }

  std::uint64_t bits_ = 0;
};

}  // namespace tagwire::mpi
