#include "transports/attendant.hpp"

#include <pthread.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "tagwire/types.hpp"

namespace tagwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_hold = 100us;

}  // namespace

void Attendant::start(Duty& duty) {
  duty_ = &duty;
  timer_.reset(checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "make a timer"));
  try {
    const SignalsBlocked blocked;
    thread_ = std::thread{[this] { run(); }};
  } catch (const std::system_error& error) {
    errno = error.code().value();
    throw_system_error("start a thread");
  }
}

void Attendant::stop() {
  if (!thread_.joinable()) return;
  {
    const Turn turn{*this};
    stopping_ = true;
    wake_after(0ns);
  }
  thread_.join();
}

void Attendant::set_owner_asleep(bool asleep) {
  if (std::exchange(owner_asleep_, asleep) && !asleep && parked_) wake_after(tick);
}

void Attendant::schedule_dispatch() {
  dispatch_due_ = true;
  wake_after(longest_hold);
}

// Setting the timer also makes it unreadable again, so it is never read.
void Attendant::wake_after(Duration delay) {
  parked_ = delay > tick;
  const itimerspec when{{}, to_timespec(std::clamp<Duration>(delay, 1ns, 1h))};
  if (timer_) timerfd_settime(timer_.get(), 0, &when, nullptr);
}

void Attendant::run() {
  pthread_setname_np(pthread_self(), "tagwire-net");
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    if (std::exchange(dispatch_due_, false)) duty_->dispatch();
    const bool stand_in = !std::exchange(traffic_, false) && !owner_asleep_;
    wake_after(stand_in ? duty_->tend() : owner_asleep_ ? Duration::max() : tick);
    std::array<pollfd, 2> watched{
        {{timer_.get(), POLLIN, 0}, {stand_in ? duty_->descriptor() : -1, POLLIN, 0}}};
    lock.unlock();
    poll(watched.data(), watched.size(), -1);
    lock.lock();
  }
}

}  // namespace tagwire
