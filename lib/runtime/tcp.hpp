// TCP sockets on the interfaces that udp would use. With them separate jobs find each other.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/settings.hpp"
#include "lib/base/system.hpp"

namespace tagwire {

struct TcpAddress {
  std::vector<std::string> ips;  ///< Best first.
  std::uint16_t port = 0;
};

/// A socket that never blocks, and where other hosts reach it. Both are empty if this host has only
/// its loopback, or may use no other interface. Throws Error.
Fd listen_for_other_hosts(const Settings& settings, TcpAddress& address);

/// Does not wait for the connection. Empty, with errno set, if it has failed already.
Fd start_connecting(const std::string& ip, std::uint16_t port);

}  // namespace tagwire
