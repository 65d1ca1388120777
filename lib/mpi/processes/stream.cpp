#include "lib/mpi/processes/stream.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "lib/base/hash.hpp"
#include "lib/base/settings.hpp"
#include "lib/mpi/environment/error_class.hpp"

namespace tagwire::mpi {
namespace {

using namespace std::chrono_literals;

/// What comes before a note's bytes on a socket.
struct Frame {
  /// Two versions might lay out their notes and messages differently.
  static constexpr auto own_mark =
      stable_hash<std::uint64_t>(std::string_view{"tagwire " PROJECT_VERSION});
  static constexpr std::uint64_t longest = std::uint64_t{1} << 30;

  std::uint64_t mark;
  Note::Header header;
};

/// How many bytes a call has moved.
std::size_t bytes_moved(ssize_t result) {
  if (result > 0) return static_cast<std::size_t>(result);
  if (result == 0 || errno == EPIPE || errno == ECONNRESET)
    throw Error(Errc::peer_closed, "the other side has closed the connection");
  if (errno != EAGAIN && errno != EINTR) throw_system_error("use the socket");
  return 0;
}

Note swap_frames(int socket, const Note& ours, Duration timeout) {
  const Frame own{Frame::own_mark, ours.header()};
  Frame frame{};
  exchange_bytes(socket, bytes_of(own), std::as_writable_bytes(std::span{&frame, 1}), timeout);
  Note theirs{static_cast<int>(frame.header.error), {}};
  if (frame.mark != Frame::own_mark || frame.header.length > Frame::longest ||
      error_class_name(theirs.error).empty()) {
    throw Error(Errc::bad_argument, "the other side is not tagwire " PROJECT_VERSION);
  }
  theirs.bytes.resize(frame.header.length);
  exchange_bytes(socket, ours.bytes, theirs.bytes, timeout);
  if (theirs.ok()) return theirs;
  return Note::failure(theirs.error, fmt::format("in the other group, {}", theirs.text()));
}

}  // namespace

bool SocketWait::nap(std::span<pollfd> watched) {
  const Duration left = deadline_ - precise_now();
  if (left <= Duration::zero()) return false;
  const bool busy = VciSet::all().progress();
  next_nap_ = busy ? Duration::zero() : std::clamp<Duration>(2 * next_nap_, 50us, 10ms);
  const timespec longest = to_timespec(std::min(next_nap_, left));
  ppoll(watched.data(), watched.size(), &longest, nullptr);
  return true;
}

void exchange_bytes(int socket, Bytes data, MutableBytes room, Duration timeout) {
  for (SocketWait wait{timeout};;) {
    if (!data.empty()) {
      data = data.subspan(
          bytes_moved(send(socket, data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL)));
    }
    if (!room.empty())
      room = room.subspan(bytes_moved(recv(socket, room.data(), room.size(), MSG_DONTWAIT)));
    const auto events =
        static_cast<short>((data.empty() ? 0 : POLLOUT) | (room.empty() ? 0 : POLLIN));
    if (events == 0) return;
    if (!wait.nap(socket, events)) {
      throw Error(Errc::timed_out,
                  fmt::format("the other side has not answered for {}", words_for_time(timeout)));
    }
  }
}

SwapNotes swap_over_socket(int error_class, std::function<int()> open, bool waits_for_other) {
  return [=, open = std::move(open), socket = std::optional<int>{}](const Note& ours) mutable {
    const bool first = !socket;
    // A group that has failed by itself involves no other, unless that is waiting for it.
    if (first && !ours.ok() && !waits_for_other) return ours;
    try {
      if (first) socket = open();
      return swap_frames(
          *socket, ours,
          first && waits_for_other ? forever : Settings::from_environment().peer_timeout);
    } catch (const Error& error) {
      return Note::failure(error_class, error.what());
    }
  };
}

std::string words_for_time(Duration time) {
  return fmt::format("{:g} s", std::chrono::duration<double>{time}.count());
}

}  // namespace tagwire::mpi
