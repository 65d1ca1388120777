// Where frames go next. The adapter knows neither routes nor ARP, so the kernel is asked.
#pragma once

#include <string>

#include "lib/base/system.hpp"
#include "transports/mlx5/frames.hpp"
#include "transports/mlx5/netlink.hpp"

namespace tagwire::mlx5 {

/// Addresses are in network order.
class Neighbours {
 public:
  /// Throws Error.
  explicit Neighbours(std::string interface);

  [[nodiscard]] const Mac& own_mac() const { return own_mac_; }
  /// The gateway to `ip`, or `ip` itself if it is on the link. Throws Error.
  std::uint32_t next_hop(std::uint32_t ip);
  /// If the kernel does not know it, has it ask.
  std::optional<Mac> mac_of(std::uint32_t hop);

 private:
  std::string interface_;
  unsigned index_;
  Fd socket_;
  Mac own_mac_{};
  Netlink kernel_{NETLINK_ROUTE};
};

}  // namespace tagwire::mlx5
