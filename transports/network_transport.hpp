// How every network transport polls, sleeps, and shares its device with the attendant's thread.
#pragma once

#include <poll.h>

#include <algorithm>

#include "transports/attendant.hpp"
#include "transports/idle_backoff.hpp"
#include "transports/transport.hpp"

namespace tagwire {

/// What a NetworkTransport shares with its links.
struct ProgressState {
  explicit ProgressState(const TransportContext& context) : backoff(context.crowded) {}

  /// The owner has sent or received, so polls follow closely from now on. Needs a Turn.
  void note_traffic() {
    attendant.note_traffic();
    backoff.reset();
  }

  IdleBackoff backoff;  ///< The owner's alone.
  Attendant attendant;
};

/// A template, so that a poll makes no second virtual call. Besides the rest of Transport and Duty,
/// `Derived` has these, and may keep them private if this class is its friend:
///
/// - `station_`, which is a ProgressState and has the `context`.
/// - `thread_moves_messages`, a constant. If the attendant only makes and ends connections it is
///   false, and the next two are called without a Turn.
/// - `bool poll_device()` and `bool service_device()`, the work of poll() and service().
/// - `Duration arm_device()`, that of arm(), during a Turn.
/// - `Duration sleep_limit()`, that of begin_sleep(), during a Turn. It is zero if the attendant
///   has taken something that would have woken the owner.
template <class Derived>
class NetworkTransport : public Transport, public Attendant::Duty {
 public:
  bool poll() final {
    if (state().backoff.skips()) return false;
    const bool happened = as_owner([this] { return derived().poll_device(); });
    state().backoff.on_poll(happened);
    return happened;
  }

  bool service() final {
    {
      const Attendant::Turn turn{state().attendant};
      state().attendant.end_owner_sleep();
    }
    const bool happened = as_owner([this] { return derived().service_device(); });
    if (happened) state().backoff.reset();
    return happened;
  }

  Duration arm() final {
    const Attendant::Turn turn{state().attendant};
    state().backoff.poll_next();
    return derived().arm_device();
  }

  Duration begin_sleep() final {
    const Attendant::Turn turn{state().attendant};
    return state().attendant.begin_owner_sleep(derived().sleep_limit());
  }

 protected:
  /// For when `Derived` is complete. Throws Error.
  void start_async_progress() {
    state().attendant.start(*this, derived().station_.context.settings);
  }
  /// The destructor of `Derived` begins with this, since the thread uses its members.
  void stop_async_progress() { state().attendant.stop(); }

  /// Does the stopped thread's work on this one until `done()`, so that peers hear of the close.
  template <class Done>
  void linger_until(const Done& done) {
    constexpr Duration longest_nap = std::chrono::milliseconds{10};
    while (true) {
      const timespec nap = to_timespec(std::min(tend(), longest_nap));
      if (done()) return;
      pollfd arrival{derived().descriptor(), POLLIN, 0};
      ppoll(&arrival, 1, &nap, nullptr);
    }
  }

 private:
  Derived& derived() { return static_cast<Derived&>(*this); }
  ProgressState& state() { return derived().station_; }

  template <class Step>
  bool as_owner(const Step& step) {
    if constexpr (Derived::thread_moves_messages) {
      const Attendant::Turn turn{state().attendant};
      const bool happened = step();
      if (happened) state().attendant.note_traffic();
      return happened;
    } else {
      return step();
    }
  }
};

}  // namespace tagwire
