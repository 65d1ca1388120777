// A virtual communication interface: a queue of the job, and all that the communicators on it need
// for a message. Threads on separate VCIs share no lock.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>

#include "lib/base/biased_lock.hpp"
#include "lib/mpi/handle_table.hpp"

namespace tagwire::mpi {

struct RequestState;
struct Probed;
class Recovery;
class Schedule;

struct Vci {
  /// No other lock may be taken under it, so nothing is destroyed under it.
  struct Lock : BiasedLock::Hold {
    explicit Lock(Vci& vci, bool threaded = runtime.threaded)
        : Hold(threaded ? &vci.lock : nullptr) {}
  };

  Queue* queue = nullptr;
  int index = 0;
  // These need a Lock.
  Stock<RequestState> requests;
  Stock<Probed> messages;
  Schedule* spare_schedules = nullptr;

  BiasedLock lock;
  std::shared_ptr<Recovery> recovery;
};

/// For the calls that depend on several VCIs at once.
class VciSet {
 public:
  static VciSet all() {
    VciSet set;
    for (const Vci& vci : runtime.vcis) set.add(vci);
    return set;
  }

  void add(const Vci& vci) { bits_ |= std::uint64_t{1} << vci.index; }

  /// Returns whether anything happened.
  bool progress() const {  // NOLINT(modernize-use-nodiscard)
    bool happened = first().progress();
    for (std::uint64_t rest = bits_ & (bits_ - 1); rest != 0; rest &= rest - 1) {
      happened |= runtime.vcis[std::countr_zero(rest)].queue->progress();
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
  /// An empty set stands for the first VCI.
  [[nodiscard]] Queue& first() const {
    return *runtime.vcis[bits_ == 0 ? 0 : std::countr_zero(bits_)].queue;
  }

  std::uint64_t bits_ = 0;
};

}  // namespace tagwire::mpi
