#include "tools/run/pump.hpp"

#include <poll.h>

#include <array>
#include <chrono>
#include <thread>

#include "lib/base/local_socket.hpp"
#include "tools/run/node_protocol.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

/// Waits out the failure of a read or write, if it is of a kind that passes.
bool worth_retrying(int fd, short event) {
  const int error = errno;
  if (error == EAGAIN) {
    pollfd ready{fd, event, 0};
    poll(&ready, 1, -1);
    return true;
  }
  // With SIGTTIN blocked, this is how a background job is denied its terminal.
  if (error == EIO && event == POLLIN && tcgetpgrp(fd) >= 0) {
    std::this_thread::sleep_for(100ms);
    return true;
  }
  errno = error;
  return error == EINTR;
}

}  // namespace

int copy_stream(int from, int to) {
  std::array<char, stream_window> chunk;
  for (;;) {
    const ssize_t length = read(from, chunk.data(), chunk.size());
    if (length < 0 && worth_retrying(from, POLLIN)) continue;
    if (length <= 0) return 0;
    for (ssize_t done = 0; done < length;) {
      const ssize_t written = write(to, &chunk[done], length - done);
      if (written >= 0) {
        done += written;
      } else if (!worth_retrying(to, POLLOUT)) {
        return errno;
      }
    }
  }
}

Fd pump_input() {
  auto ends = stream_pair();
  std::thread([far = std::move(ends.second)] { copy_stream(STDIN_FILENO, far.get()); }).detach();
  return std::move(ends.first);
}

OutputPump pump_output(int fd) {
  auto ends = stream_pair();
  auto error = std::make_shared<std::atomic<int>>(0);
  std::thread([far = std::move(ends.second), fd, error] {
    *error = copy_stream(far.get(), fd);
  }).detach();
  return {std::move(ends.first), error};
}

}  // namespace tagwire::run
