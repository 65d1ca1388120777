#include "tools/run/event_loop.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>

namespace tagwire::run {

EventLoop::EventLoop()
    : epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor")) {}

void EventLoop::turn(Time deadline) {
  int timeout = -1;
  if (deadline != never) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    timeout = static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT32_MAX));
  }
  std::array<epoll_event, 64> events;
  const int ready = epoll_wait(epoll_.get(), events.data(), events.size(), timeout);
  if (ready < 0 && errno != EINTR) throw_system_error("wait for events");
  for (int i = 0; i < ready; ++i) {
    const auto found = watches_.find(events[i].data.fd);
    if (found != watches_.end()) found->second->handler_();
  }
}

Watch::Watch(EventLoop& loop, Fd fd, std::uint32_t events, std::function<void()> handler)
    : loop_(loop), fd_(std::move(fd)), handler_(std::move(handler)) {
  checked(fcntl(fd_.get(), F_SETFL, O_NONBLOCK), "make a descriptor non-blocking");
  wait_for(events);
}

void Watch::wait_for(std::uint32_t events) {
  if (events == events_ || !fd_) return;
  int change = events_ == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
  if (events == 0) change = EPOLL_CTL_DEL;
  epoll_event event{events, {.fd = fd()}};
  checked(epoll_ctl(loop_.epoll_.get(), change, fd(), &event), "watch a descriptor");
  events_ = events;
  if (events == 0) {
    loop_.watches_.erase(fd());
  } else {
    loop_.watches_[fd()] = this;
  }
}

void Watch::close() noexcept {
  if (std::exchange(events_, 0) != 0) {
    // Closing is not enough while a child that has yet to call exec shares the descriptor.
    epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, fd(), nullptr);
    loop_.watches_.erase(fd());
  }
  fd_.reset();
}

}  // namespace tagwire::run
