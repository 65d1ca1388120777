// How every network transport polls, sleeps, and shares its device with the progress thread.
#pragma once

#include <poll.h>

#include <algorithm>

#include "lib/transport/async_progress.hpp"
#include "lib/transport/idle_backoff.hpp"
#include "lib/transport/transport.hpp"

namespace tagwire {

/// What a NetworkTransport shares with its links.
struct ProgressState {
  explicit ProgressState(const TransportContext& context) : backoff(context.crowded) {}

  /// The owner has sent or received, so polls follow closely from now on. Needs a Lock.
  void note_traffic() {
    async_progress.note_traffic();
    backoff.reset();
  }

  IdleBackoff backoff;  ///< The owner's alone.
  AsyncProgress async_progress;
};

/// A template, so that a poll makes no second virtual call. Besides the rest of Transport and
/// Client, `Derived` has these, and may keep them private if this class is its friend:
///
/// - `resources_`, which is a ProgressState and has the `context`.
/// - `thread_moves_messages`, a constant. If the progress thread only makes and ends connections
///   it is false, and the next two are called without a Lock.
/// - `bool poll_device()` and `bool service_device()`, the work of poll() and service().
/// - `Duration arm_device()`, that of arm(), under a Lock.
/// - `Duration sleep_limit()`, that of begin_sleep(), under a Lock. It is zero if the progress
///   thread has taken something that would have woken the owner.
template <class Derived>
class NetworkTransport : public Transport, public AsyncProgress::Client {
 public:
  bool poll() final {
    if (state().backoff.skips()) return false;
    const bool happened = as_owner([this] { return derived().poll_device(); });
    state().backoff.on_poll(happened);
    return happened;
  }

  bool service() final {
    {
      const AsyncProgress::Lock lock{state().async_progress};
      state().async_progress.end_owner_sleep();
    }
    const bool happened = as_owner([this] { return derived().service_device(); });
    if (happened) state().backoff.reset();
    return happened;
  }

  Duration arm() final {
    const AsyncProgress::Lock lock{state().async_progress};
    state().backoff.poll_next();
    return derived().arm_device();
  }

  Duration begin_sleep() final {
    const AsyncProgress::Lock lock{state().async_progress};
    return state().async_progress.begin_owner_sleep(derived().sleep_limit());
  }

  void set_crowded(bool crowded) final { state().backoff = IdleBackoff{crowded}; }

 protected:
  /// For when `Derived` is complete. Throws Error.
  void start_async_progress() {
    state().async_progress.start(*this, derived().resources_.context.settings);
  }
  /// The destructor of `Derived` begins with this, since the thread uses its members.
  void stop_async_progress() { state().async_progress.stop(); }

  /// Does the stopped thread's work on this one until `done()`, so that peers hear of the close.
  template <class Done>
  void linger_until(const Done& done) {
    constexpr Duration longest_nap = std::chrono::milliseconds{10};
    while (true) {
      const timespec nap = to_timespec(std::min(async_poll(), longest_nap));
      if (done()) return;
      pollfd arrival{derived().descriptor(), POLLIN, 0};
      ppoll(&arrival, 1, &nap, nullptr);
    }
  }

 private:
  Derived& derived() { return static_cast<Derived&>(*this); }
  ProgressState& state() { return derived().resources_; }

  template <class Step>
  bool as_owner(const Step& step) {
    if constexpr (Derived::thread_moves_messages) {
      const AsyncProgress::Lock lock{state().async_progress};
      const bool happened = step();
      if (happened) state().async_progress.note_traffic();
      return happened;
    } else {
      return step();
    }
  }
};

}  // namespace tagwire
