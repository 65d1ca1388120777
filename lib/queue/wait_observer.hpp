// How someone outside a queue learns of its long waits.
#pragma once

#include "lib/base/clock.hpp"
#include "lib/protocol/operation.hpp"

namespace tagwire {

/// What a wait is for, if it is for one thing.
struct Goal {
  const protocol::Operation* operation = nullptr;
  const match::Selector* probe = nullptr;
  bool across_queues = false;  ///< It may also end through what happens in a sibling.
};

/// Only the slow part of a wait calls it.
class WaitObserver {
 public:
  struct Stay {
    std::uint64_t activity;  ///< Moves with each new wait, and whenever something happens.
    Duration idle;
    bool waiting;
    bool endless;
    Goal goal;
  };
  struct Verdict {
    bool happened;
    Duration next_call;  ///< At the latest, unless descriptor() becomes readable.
  };

  [[nodiscard]] virtual int descriptor() const = 0;
  virtual Verdict observe(const Stay& stay) = 0;
  /// For a queue that nobody is waiting on. Returns whether anything happened.
  virtual bool pass_on_news() = 0;

 protected:
  ~WaitObserver() = default;
};

/// Decides when a queue's observer is called, if it has one, and counts the activity for it.
class WaitReports {
 public:
  /// The observer must tell a wait on one queue from a wait on another, and so their `index`
  /// differs.
  void set_observer(WaitObserver* observer, int index) {
    observer_ = observer;
    activity_ = static_cast<std::uint64_t>(index) << 56;
  }
  void note_activity() { ++activity_; }

  [[nodiscard]] int descriptor() const {
    return observer_ != nullptr ? observer_->descriptor() : -1;
  }
  bool pass_on_news() { return observer_ != nullptr && observer_->pass_on_news(); }

  /// For a queue that is too busy to sleep. `goal` is null outside a wait. Returns whether anything
  /// happened.
  bool while_busy(Instant now, const Goal* goal) {
    if (observer_ == nullptr || now < next_while_busy_) return false;
    next_while_busy_ = now + busy_interval;
    return observer_
        ->observe({++activity_, {}, goal != nullptr, false, goal != nullptr ? *goal : Goal{}})
        .happened;
  }
  WaitObserver::Verdict before_sleep(Duration idle, bool endless, const Goal& goal) {
    if (observer_ == nullptr) return {false, Duration::max()};
    return observer_->observe({activity_, idle, true, endless, goal});
  }
  /// The next look must not answer the observer as if this wait were a busy one.
  void after_sleep() { next_while_busy_ = coarse_now() + busy_interval; }

 private:
  static constexpr Duration busy_interval = std::chrono::milliseconds{50};

  WaitObserver* observer_ = nullptr;
  Instant next_while_busy_{};
  std::uint64_t activity_ = 0;
};

}  // namespace tagwire
