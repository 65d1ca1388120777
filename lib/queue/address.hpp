// A queue's address: its identity, and how each of its transports is reached.
#pragma once

#include <string>
#include <vector>

#include "lib/transport/device.hpp"
#include "lib/transport/transport.hpp"

namespace tagwire {

struct QueueAddress {
  /// One transport on one device.
  struct Route {
    /// Such as "rc on mlx5_0:1".
    [[nodiscard]] std::string text() const;

    std::string transport;  ///< Routes of one name talk to each other.
    std::vector<std::byte> address{};
    std::string device{};
    Merit merit{};
    bool spare = false;  ///< Only for peers that the others of its name do not reach.
  };

  /// Throws Error with Errc::bad_argument.
  static QueueAddress parse(Bytes bytes);
  [[nodiscard]] Address serialize() const;
  /// Such as "self, shm, rc on mlx5_0:1".
  [[nodiscard]] std::string text() const;

  Identity identity;
  std::vector<Route> routes;  ///< Best first.
  bool ordered = false;       ///< The user gave that order, so scores do not change it.
};

}  // namespace tagwire
