#include "transports/shm/doorbell.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <tuple>

#include "lib/base/local_socket.hpp"
#include "lib/base/standard_descriptors.hpp"
#include "transports/shm/exit_watch.hpp"

namespace tagwire::shm {
namespace {

constexpr int socket_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

AbstractName socket_name(std::uint64_t name) {
  return AbstractName{fmt::format("tagwire-{:016x}", name)};
}

/// A datagram that holds a Call and up to three descriptors.
struct Datagram {
  explicit Datagram(Call& call) : part{&call, sizeof call} {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(3 * sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

Doorbell::Doorbell(std::uint64_t name)
    : socket_(datagram_socket(socket_flags)), prober_(datagram_socket(socket_flags)) {
  if (!socket_name(name).bind(socket_.get())) throw_system_error("bind a Unix socket");
}

bool Doorbell::exists(std::uint64_t name) const { return socket_name(name).connect(prober_.get()); }

void Doorbell::ring(std::uint64_t name) const {
  const AbstractName peer = socket_name(name);
  if (peer.send(socket_.get(), {}) || errno != EAGAIN) return;
  reserve_standard_descriptors();
  // Unread datagrams count against their sender, and a few hundred sleepers use that up.
  const Fd spare{socket(AF_UNIX, SOCK_DGRAM | socket_flags, 0)};
  std::ignore = peer.send(spare.get(), {});
}

bool Doorbell::call(std::uint64_t name, Call call) const {
  const Fd pidfd = watch_process(getpid());
  const ShmAddress& own = call.hello.address;
  const auto memfd = static_cast<int>(own.segment.file.descriptor);
  // Without a heap, the segment fills its place.
  const int heap = call.has_heap != 0 ? static_cast<int>(own.heap.descriptor) : memfd;
  const std::array descriptors{memfd, heap, pidfd.get()};
  const std::size_t size = (pidfd ? 3 : 2) * sizeof(int);
  Datagram datagram{call};
  datagram.header.msg_controllen = CMSG_SPACE(size);
  cmsghdr* rights = CMSG_FIRSTHDR(&datagram.header);
  rights->cmsg_len = CMSG_LEN(size);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), descriptors.data(), size);
  return socket_name(name).send(socket_.get(), datagram.header);
}

std::optional<Visit> Doorbell::answer() const {
  reserve_standard_descriptors();
  for (int rings = 0; rings < 1024; ++rings) {
    Visit visit{};
    Datagram datagram{visit.call};
    const ssize_t size = recvmsg(socket_.get(), &datagram.header, MSG_CMSG_CLOEXEC);
    if (size < 0) break;
    std::array descriptors{-1, -1, -1};
    const cmsghdr* rights = CMSG_FIRSTHDR(&datagram.header);
    if (rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
      std::memcpy(descriptors.data(), CMSG_DATA(rights),
                  std::min(rights->cmsg_len - CMSG_LEN(0), sizeof descriptors));
    }
    visit.memfd.reset(descriptors[0]);
    visit.heap.reset(descriptors[1]);
    visit.pidfd.reset(descriptors[2]);
    if (visit.call.has_heap == 0) visit.heap = {};
    if (size == sizeof(Call)) return visit;
  }
  return std::nullopt;
}

}  // namespace tagwire::shm
