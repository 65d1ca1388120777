// The socket over which the leaders of two groups talk until they have a communicator.
#pragma once

#include <poll.h>

#include <memory>

#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"
#include "lib/mpi/communicators/meeting.hpp"

namespace tagwire::mpi {

/// A forked child does not keep it open.
using Socket = std::unique_ptr<UninheritedFd>;
inline Socket as_socket(Fd fd) { return std::make_unique<UninheritedFd>(std::move(fd)); }

/// A wait for descriptors, during which the process's messages go on.
class SocketWait {
 public:
  explicit SocketWait(Duration timeout) : deadline_(deadline_after(precise_now(), timeout)) {}

  /// Returns when one of `watched` is ready, and at the latest after 10 ms. False once time is up.
  [[nodiscard]] bool nap(std::span<pollfd> watched);
  [[nodiscard]] bool nap(int fd, short events) {
    pollfd watched{fd, events, 0};
    return nap({&watched, 1});
  }

 private:
  Instant deadline_;
  Duration next_nap_{};
};

/// Sends `data` and fills `room` at once, and reads no further. It does not matter whether the
/// socket blocks. Throws Error, with Errc::timed_out or Errc::peer_closed if that is why.
void exchange_bytes(int socket, Bytes data, MutableBytes room, Duration timeout);

/// The leader's side of a meeting over a socket, which `open` gives once the whole group has come.
/// What that throws, and any other trouble with the socket, is a failure of `error_class`. The
/// first answer may take any time if `waits_for_other`.
SwapNotes swap_over_socket(int error_class, std::function<int()> open,
                           bool waits_for_other = false);

/// Such as "1.5 s".
std::string words_for_time(Duration time);

}  // namespace tagwire::mpi
