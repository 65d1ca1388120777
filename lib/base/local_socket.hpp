// Unix sockets that leave nothing in the file system.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstddef>
#include <cstring>
#include <string_view>
#include <utility>

#include "lib/base/system.hpp"

namespace tagwire {

inline Fd datagram_socket(int flags) {
  return Fd(checked(socket(AF_UNIX, SOCK_DGRAM | flags, 0), "create a socket"));
}

inline std::pair<Fd, Fd> stream_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "create a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

/// A name that is free again as soon as its socket is closed. Failures leave their cause in errno.
class AbstractName {
 public:
  explicit AbstractName(std::string_view name) {
    address_.sun_family = AF_UNIX;
    const std::size_t copied = name.copy(&address_.sun_path[1], sizeof address_.sun_path - 1);
    length_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + copied);
  }

  [[nodiscard]] bool bind(int fd) const { return ::bind(fd, generic(), length_) == 0; }
  [[nodiscard]] bool connect(int fd) const { return ::connect(fd, generic(), length_) == 0; }

  [[nodiscard]] bool send(int fd, msghdr message) const {
    message.msg_name = const_cast<sockaddr_un*>(&address_);
    message.msg_namelen = length_;
    return sendmsg(fd, &message, MSG_NOSIGNAL) >= 0;
  }

  [[nodiscard]] bool is_peer_of(int fd) const {
    sockaddr_un peer{};
    socklen_t length = sizeof peer;
    return getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &length) == 0 && length == length_ &&
           std::memcmp(&peer, &address_, length) == 0;
  }

 private:
  [[nodiscard]] const sockaddr* generic() const {
    return reinterpret_cast<const sockaddr*>(&address_);
  }

  sockaddr_un address_{};
  socklen_t length_;
};

}  // namespace tagwire
