#include "transports/shm/doorbell.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <array>

namespace tagwire::shm {
namespace {

int new_socket() { return socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); }

struct SocketName {
  explicit SocketName(std::uint64_t name) {
    const char* end = fmt::format_to(address.sun_path + 1, "tagwire-{:016x}", name);
    length = static_cast<socklen_t>(end - reinterpret_cast<const char*>(&address));
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address); }

  sockaddr_un address{AF_UNIX, {}};
  socklen_t length;
};

/// A datagram that holds a Call and up to two descriptors.
struct Datagram {
  explicit Datagram(Call& call) : part{&call, sizeof call} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(2 * sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

Fd watch_process(pid_t pid) { return Fd{static_cast<int>(syscall(SYS_pidfd_open, pid, 0))}; }

Doorbell::Doorbell(std::uint64_t name)
    : socket_(checked(new_socket(), "make a Unix socket")),
      prober_(checked(new_socket(), "make a Unix socket")) {
  SocketName own{name};
  checked(bind(socket_.get(), own.get(), own.length), "bind a Unix socket");
}

bool Doorbell::exists(std::uint64_t name) const {
  SocketName peer{name};
  return connect(prober_.get(), peer.get(), peer.length) == 0;
}

void Doorbell::ring(std::uint64_t name) const {
  SocketName peer{name};
  const auto ring_from = [&](const Fd& from) {
    return sendto(from.get(), "", 1, MSG_NOSIGNAL, peer.get(), peer.length);
  };
  // Unread datagrams count against their sender, and a few hundred sleepers use that up.
  if (ring_from(socket_) < 0 && errno == EAGAIN) ring_from(Fd{new_socket()});
}

bool Doorbell::call(std::uint64_t name, Call call, const Fd& memfd) const {
  const Fd pidfd = watch_process(getpid());
  const std::array descriptors{memfd.get(), pidfd.get()};
  const std::size_t size = (pidfd ? 2 : 1) * sizeof(int);
  SocketName peer{name};
  Datagram datagram{call};
  datagram.header.msg_name = peer.get();
  datagram.header.msg_namelen = peer.length;
  datagram.header.msg_controllen = CMSG_SPACE(size);
  cmsghdr* rights = CMSG_FIRSTHDR(&datagram.header);
  rights->cmsg_len = CMSG_LEN(size);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
  return sendmsg(socket_.get(), &datagram.header, MSG_NOSIGNAL) >= 0;
}

std::optional<Visit> Doorbell::answer() const {
  for (int rings = 0; rings < 1024; ++rings) {
    Visit visit{};
    Datagram datagram{visit.call};
    const ssize_t size = recvmsg(socket_.get(), &datagram.header, MSG_CMSG_CLOEXEC);
    if (size < 0) break;
    std::array descriptors{-1, -1};
    const cmsghdr* rights = CMSG_FIRSTHDR(&datagram.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
      std::memcpy(descriptors.data(), CMSG_DATA(rights),
                  std::min(rights->cmsg_len - CMSG_LEN(0), sizeof descriptors));
    }
    visit.memfd.reset(descriptors[0]);
    visit.pidfd.reset(descriptors[1]);
    if (size == sizeof(Call)) return visit;
  }
  return std::nullopt;
}

}  // namespace tagwire::shm
