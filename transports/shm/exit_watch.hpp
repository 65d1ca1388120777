// Prompt news of a peer's exit, for as many peers as a process can spare descriptors.
#pragma once

#include "lib/base/system.hpp"

namespace tagwire::shm {

/// A descriptor that becomes readable when the process ends; empty where the kernel has none.
Fd watch_process(pid_t pid);

/// Has `epoll` report `what` while `descriptor` is readable. False if it cannot.
[[nodiscard]] bool watch_descriptor(const Fd& epoll, int descriptor, void* what);

class ExitWatch {
 public:
  /// For all queues of a process together.
  static constexpr int most = 8;

  explicit ExitWatch(const Fd& epoll) : epoll_(epoll) {}
  ExitWatch(const ExitWatch&) = delete;
  ExitWatch& operator=(const ExitWatch&) = delete;
  ~ExitWatch() { stop(); }

  /// Each does nothing if there are too many already.
  void start(pid_t pid, void* what);
  void start(Fd pidfd, void* what);
  void stop();

 private:
  const Fd& epoll_;
  Fd pidfd_;
};

}  // namespace tagwire::shm
