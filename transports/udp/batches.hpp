// Many datagrams to a system call, in both directions. The buffers start on a page, as the kernel's
// do: its copy is several times slower between addresses that are skewed (see lib/base/copy.hpp).
#pragma once

#include <sys/socket.h>

#include <array>
#include <vector>

#include "lib/base/pages.hpp"
#include "lib/transport/wire.hpp"
#include "transports/udp/socket.hpp"

namespace tagwire::udp {

/// What the kernel splits at once: the payload of one IPv4 packet, and the least UDP_MAX_SEGMENTS.
inline constexpr std::size_t largest_run = 65507;
inline constexpr std::size_t longest_run = 64;

/// Datagrams that go as one message, which is split every `segment` bytes.
struct Run {
  /// The longest run at the front of `burst` that needs little padding.
  static Run leading(std::span<const Datagram> burst);

  std::size_t count;
  std::size_t segment;
};

class SendBatch {
 public:
  struct Result {
    std::size_t count;  ///< How many datagrams were sent, or were refused together,
    int error;          ///< and then why.
  };

  /// Makes one system call for the front of `burst`, which is not empty. A connected socket needs
  /// no `to`.
  Result send(int socket, const SocketAddress* to, std::span<const Datagram> burst, bool in_runs);

 private:
  struct alignas(cmsghdr) Control {
    std::array<std::byte, CMSG_SPACE(sizeof(std::uint16_t))> bytes;
  };

  /// Add the parts of a run, and return the end of the parts.
  static iovec* add_in_place(iovec* part, std::span<const Datagram> run, std::size_t segment);
  iovec* add_joined(iovec* part, std::span<const Datagram> run, std::size_t segment);

  Pages joined_ = allocate_pages(largest_run);
  std::size_t joined_size_ = 0;
  std::array<mmsghdr, longest_run> messages_{};
  std::array<Control, longest_run> controls_{};
  std::array<std::size_t, longest_run> ends_{};  ///< Of each message, in the burst.
  std::array<iovec, 3 * longest_run> parts_{};
};

class ReceiveBatch {
 public:
  ReceiveBatch(const Socket& socket, std::size_t mtu);

  /// Valid until the next call.
  std::span<const Arrival> receive();

 private:
  struct Slot {
    iovec buffer;
    alignas(cmsghdr) std::array<std::byte, 2 * CMSG_SPACE(sizeof(int))> control;
  };

  void unpack(msghdr& message, std::size_t size);

  const Socket& socket_;
  Pages memory_;
  std::vector<Slot> slots_;
  std::vector<mmsghdr> messages_;
  std::vector<Arrival> arrivals_;
};

}  // namespace tagwire::udp
