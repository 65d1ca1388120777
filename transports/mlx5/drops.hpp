// The adapter's count of frames that it dropped for want of a buffer.
#pragma once

#include <optional>
#include <string>

#include "transports/mlx5/netlink.hpp"
#include "transports/verbs/device.hpp"

namespace tagwire::mlx5 {

/// Follows the port's count, which all of its users share, unless a queue pair has its own.
class Drops {
 public:
  explicit Drops(const verbs::Device& device);

  /// Asks for a count of its own, which takes CAP_NET_ADMIN. It ends with the queue pair.
  void follow(const ibv_qp& pair);
  /// How many more there are since the last call.
  std::uint64_t take();

 private:
  nlmsghdr* begin(int command, std::uint16_t flags);
  std::optional<std::uint64_t> read();

  const verbs::Device& device_;
  Netlink kernel_{NETLINK_RDMA};
  std::optional<std::uint32_t> own_counter_;
  std::uint64_t seen_;
};

}  // namespace tagwire::mlx5
