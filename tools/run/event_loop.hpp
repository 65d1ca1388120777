// Waiting for descriptors and deadlines, on one thread.
#pragma once

#include <sys/epoll.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <unordered_map>

#include "lib/base/system.hpp"

namespace tagwire::run {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
inline constexpr Time never = Time::max();

class Watch;

class EventLoop {
 public:
  EventLoop();

  /// Sleeps until a descriptor is ready or `deadline` has come, and runs the handlers.
  void turn(Time deadline);

 private:
  friend class Watch;

  Fd epoll_;
  std::unordered_map<int, Watch*> watches_;
};

/// Owns a descriptor, makes it non-blocking, and calls a handler while it is ready. A handler may
/// be called in vain. It may close any watch, but must not destroy its own.
class Watch {
 public:
  Watch(EventLoop& loop, Fd fd, std::uint32_t events, std::function<void()> handler);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch() { close(); }

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(fd_); }

  /// With no events, not even a hang-up is reported.
  void wait_for(std::uint32_t events);
  void close() noexcept;

 private:
  friend class EventLoop;

  EventLoop& loop_;
  Fd fd_;
  std::uint32_t events_ = 0;
  std::function<void()> handler_;
};

}  // namespace tagwire::run
