#include "lib/queue/progress_thread.hpp"

#include <pthread.h>
#include <sys/eventfd.h>

#include "lib/base/standard_descriptors.hpp"
#include "lib/base/thread.hpp"
#include "lib/queue/waiter.hpp"

namespace tagwire {
namespace {

constexpr Duration progress_tick = std::chrono::milliseconds{1};
constexpr Duration until_woken = std::chrono::hours{1};
constexpr int reviews_until_unlocked = 32;
constexpr std::size_t usual_descriptors = 32;

}  // namespace

void ProgressThread::start() {
  reviews_left_ = reviews_until_unlocked;
  if (wanted_.load(std::memory_order_relaxed) || stopped_) return;
  waiter_.lock.set_locking(true);
  if (!thread_.joinable()) {
    reserve_standard_descriptors();
    wake_.reset(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
    // A lack of memory is an error here, and the end of the program on that thread.
    watched_.reserve(usual_descriptors);
    thread_ = start_thread([this] { run(); });
    pthread_setname_np(thread_.native_handle(), "tagwire-async");
  }
  wanted_ = true;
  eventfd_write(wake_.get(), 1);
}

void ProgressThread::start_for_send() try {
  if (serves_sends()) start();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

bool ProgressThread::serves_sends() const { return !has_packers_ || waiter_.lock.thread_safe(); }

// The thread never waits for the lock, so it can be joined under that.
void ProgressThread::stop() {
  stopped_ = true;
  if (!thread_.joinable()) return;
  wanted_ = false;
  eventfd_write(wake_.get(), 1);
  thread_.join();
}

void ProgressThread::review() {
  if (reviews_left_ == 0 || waiter_.engine_.needs_async_progress(serves_sends()) ||
      --reviews_left_ > 0)
    return;
  wanted_ = false;
  waiter_.lock.set_locking(false);
}

void ProgressThread::note_return() {
  if (program_.exchange(Program::polling) == Program::replaced) eventfd_write(wake_.get(), 1);
}

void ProgressThread::run() {
  Instant idle_since = precise_now();
  while (!stopped_) {
    Program seen = program_.load();
    if (!wanted_) {
      program_ = Program::polling;
      sleep(until_woken);
    } else if (seen == Program::polling) {
      program_ = Program::quiet;
      sleep(progress_tick);
      idle_since = precise_now();
    } else if (program_.compare_exchange_strong(seen, Program::replaced)) {
      const Duration longest = replace_program(precise_now() - idle_since);
      if (longest > Duration::zero()) sleep(longest);
      watched_.clear();
    }
  }
}

Duration ProgressThread::replace_program(Duration idle) {
  Engine& engine = waiter_.engine_;
  // A call that does not poll may leave work behind, so even a sleep on the transports is short.
  Duration longest = Backoff::longest_nap(idle);
  const bool vacant = waiter_.lock.if_vacant([&] {
    if (!wanted_ || !engine.needs_async_progress(serves_sends())) {
      wanted_ = false;
      longest = {};
      return true;
    }
    engine.set_program_absent(true);
    bool happened = std::exchange(service_owed_, false) && engine.service();
    happened |= engine.progress();
    if (!happened) {
      longest = std::min(longest, waiter_.arm());
      happened = engine.progress();
    }
    engine.set_program_absent(false);
    if (happened) {
      engine.counters().add(Count::async_takeovers);
      if (waiter_.siblings_.has_listeners()) waiter_.siblings_.wake_listeners();
      longest = {};
    } else {
      waiter_.begin_sleep(watched_, longest);
    }
    // A transport that never lets it sleep needs its service all the same.
    const Instant now = coarse_now();
    service_owed_ = std::exchange(last_turn_, now) != now || !happened;
    return true;
  });
  if (vacant) return longest;
  return waiter_.lock.has_sleeper() ? until_woken : progress_tick;
}

void ProgressThread::sleep(Duration longest) {
  watched_.push_back({wake_.get(), POLLIN, 0});
  const timespec limit = to_timespec(longest);
  ppoll(watched_.data(), watched_.size(), &limit, nullptr);
  if (eventfd_t count = 0; watched_.back().revents != 0) eventfd_read(wake_.get(), &count);
  watched_.clear();
}

}  // namespace tagwire
