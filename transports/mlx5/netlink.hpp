// Questions to the kernel over netlink.
#pragma once

#include <libmnl/libmnl.h>

#include <array>
#include <functional>
#include <vector>

#include "transports/verbs/owned.hpp"

namespace tagwire::mlx5 {

class Netlink {
 public:
  /// If the bus cannot be opened, every question fails.
  explicit Netlink(int bus);

  /// Starts a question, to which the caller adds.
  nlmsghdr* begin(std::uint16_t type, std::uint16_t flags = 0);
  /// Asks it, and passes on each answer. False, with errno set, if the kernel refuses.
  bool ask(std::function<void(const nlmsghdr&)> on_answer);

 private:
  verbs::Owned<mnl_socket, mnl_socket_close> socket_;
  std::uint32_t sequence_ = 0;
  alignas(nlmsghdr) std::array<char, 32768> buffer_{};
};

/// The attributes that follow a message's own header of `offset` bytes, or that are nested in one.
std::vector<const nlattr*> attributes_of(const nlmsghdr& message, std::size_t offset = 0);
std::vector<const nlattr*> attributes_of(const nlattr* nest);
/// Null if there is none.
const nlattr* find(const std::vector<const nlattr*>& attributes, std::uint16_t type);

}  // namespace tagwire::mlx5
