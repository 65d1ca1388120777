#include "lib/queue/queue_lock.hpp"

#include <sched.h>
#include <sys/eventfd.h>

namespace tagwire {

QueueLock::QueueLock(bool thread_safe) : thread_safe_(thread_safe) {
  if (thread_safe) kick_.reset(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
}

void QueueLock::kick() {
  if (!std::exchange(kicked_, true)) kick_from_outside();
}

void QueueLock::kick_from_outside() const { eventfd_write(kick_.get(), 1); }

// Those who wait come back without queueing, so that calls with work to do go first.
void QueueLock::come_back() {
  if (lock_.contended()) sched_yield();
  while (!lock_.try_lock()) sched_yield();
}

bool QueueLock::end_sleep(bool readable) {
  sleeper_.store(false, std::memory_order_relaxed);
  const bool kicked = std::exchange(kicked_, false) || readable;
  if (eventfd_t count = 0; kicked) eventfd_read(kick_.get(), &count);
  if (thread_safe_) sleeper_woke_.notify_all();
  return kicked;
}

void QueueLock::await_sleeper(Duration longest) {
  // Only enter() may win the favour, and BiasedLock::lock() could.
  struct {
    QueueLock* queue;
    void lock() const { queue->come_back(); }
    void unlock() const { queue->lock_.unlock(); }
  } lockable{this};
  sleeper_woke_.wait_for(lockable, longest);
}

}  // namespace tagwire
