// A bound UDP socket with the options that the wire needs.
#pragma once

#include "lib/base/settings.hpp"
#include "lib/base/system.hpp"
#include "transports/udp/ip.hpp"

namespace tagwire::udp {

/// Never blocks and never fragments. It marks what it sends as capable of ECN.
class Socket {
 public:
  /// Throws Error.
  Socket(const Ip& local, const Settings& settings);

  [[nodiscard]] int descriptor() const { return fd_.get(); }
  [[nodiscard]] std::uint16_t port() const { return port_; }
  /// Whether the kernel splits what we send (GSO), and joins what we receive (GRO).
  [[nodiscard]] bool splits() const { return splits_; }
  [[nodiscard]] bool joins() const { return joins_; }
  /// How many datagrams of this size the receive buffer is sure to hold.
  [[nodiscard]] std::size_t backlog(std::size_t size) const;

 private:
  [[nodiscard]] bool try_option(int level, int name, int value) const;
  void set_option(int level, int name, int value) const;
  void bind_in_range(const Ip& local, PortRange ports);

  UninheritedFd fd_;
  std::uint16_t port_ = 0;
  bool splits_ = false;
  bool joins_ = false;
  int receive_buffer_ = 0;
};

}  // namespace tagwire::udp
