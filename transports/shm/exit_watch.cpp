#include "transports/shm/exit_watch.hpp"

#include <sys/epoll.h>
#include <sys/syscall.h>

#include <atomic>

#include "lib/base/standard_descriptors.hpp"
#include "lib/transport/memcheck.hpp"

namespace tagwire::shm {
namespace {

std::atomic<int> exit_watches = 0;

}  // namespace

Fd watch_process(pid_t pid) {
  // valgrind 3.19 lacks the call, and prints a warning each time.
  if (memcheck::running()) return {};
  reserve_standard_descriptors();
  return Fd{static_cast<int>(syscall(SYS_pidfd_open, pid, 0))};
}

bool watch_descriptor(const Fd& epoll, int descriptor, void* what) {
  epoll_event event{EPOLLIN, {what}};
  return epoll_ctl(epoll.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
}

void ExitWatch::start(pid_t pid, void* what) {
  if (exit_watches < most) start(watch_process(pid), what);
}

void ExitWatch::start(Fd pidfd, void* what) {
  if (!pidfd || pidfd_) return;
  if (++exit_watches <= most && watch_descriptor(epoll_, pidfd.get(), what)) {
    pidfd_ = std::move(pidfd);
  } else {
    --exit_watches;
  }
}

void ExitWatch::stop() {
  if (!pidfd_) return;
  // Closing would not end the watch while a forked child has a copy of the descriptor.
  epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, pidfd_.get(), nullptr);
  pidfd_.reset();
  --exit_watches;
}

}  // namespace tagwire::shm
