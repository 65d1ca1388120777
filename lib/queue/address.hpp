// A queue's address: its identity, and how each of its transports is reached.
#pragma once

#include <string>
#include <vector>

#include "transports/transport.hpp"

namespace tagwire {

struct QueueAddress {
  struct Route {
    std::string transport;
    std::vector<std::byte> address;
  };

  /// Throws Error with Errc::bad_argument.
  static QueueAddress parse(Bytes bytes);
  [[nodiscard]] Address serialize() const;

  Identity identity;
  std::vector<Route> routes;
};

}  // namespace tagwire
