#include "lib/transport/async_progress.hpp"

#include <pthread.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>

#include "lib/base/settings.hpp"
#include "lib/base/thread.hpp"
#include "tagwire/types.hpp"

namespace tagwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration longest_hold = 100us;

}  // namespace

void AsyncProgress::start(Client& client, const Settings& settings) {
  client_ = &client;
  // Peers go unanswered for at most two of these, which is well within their patience.
  const Duration shortest_timeout =
      std::min({settings.peer_timeout, settings.connect_timeout, settings.ofi_connect_timeout});
  longest_sleep_ = std::clamp<Duration>(shortest_timeout / 16, tick, 250ms);
  timer_.reset(checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "make a timer"));
  thread_ = start_thread([this] { run(); });
}

void AsyncProgress::stop() {
  if (!thread_.joinable()) return;
  {
    const Lock lock{*this};
    stopping_ = true;
    wake_after(0ns);
  }
  thread_.join();
}

// Only a sleep with an end lets us take over safely: what we take from the device wakes nobody.
Duration AsyncProgress::begin_owner_sleep(Duration wanted) {
  if (client_ == nullptr) return wanted;
  owner_overdue_ = precise_now() + 2 * longest_sleep_;
  return std::min(wanted, longest_sleep_);
}

void AsyncProgress::end_owner_sleep() {
  if (std::exchange(owner_overdue_, {}) != Instant{} && parked_) wake_after(tick);
}

void AsyncProgress::schedule_dispatch() {
  dispatch_due_ = true;
  wake_after(longest_hold);
}

// Setting the timer also makes it unreadable again, so it is never read.
void AsyncProgress::wake_after(Duration delay) {
  parked_ = delay > tick;
  const itimerspec when{{}, to_timespec(std::clamp<Duration>(delay, 1ns, 1h))};
  if (timer_) timerfd_settime(timer_.get(), 0, &when, nullptr);
}

void AsyncProgress::run() {
  pthread_setname_np(pthread_self(), "tagwire-net");
  std::unique_lock lock{mutex_};
  while (!stopping_) {
    if (std::exchange(dispatch_due_, false)) client_->dispatch();
    const Duration until_overdue = owner_overdue_ - precise_now();
    const bool takes_over = !std::exchange(traffic_, false) && until_overdue <= 0ns;
    wake_after(takes_over ? client_->async_poll() : std::max(until_overdue, tick));
    std::array<pollfd, 2> watched{
        {{timer_.get(), POLLIN, 0}, {takes_over ? client_->descriptor() : -1, POLLIN, 0}}};
    lock.unlock();
    poll(watched.data(), watched.size(), -1);
    lock.lock();
  }
}

}  // namespace tagwire
