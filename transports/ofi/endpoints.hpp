// How connections begin and end, which is all that differs between the kinds of endpoint.
#pragma once

#include <memory>
#include <vector>

#include "transports/ofi/connection.hpp"

namespace tagwire::ofi {

class Endpoints {
 public:
  virtual ~Endpoints() = default;

  /// The provider's own address.
  [[nodiscard]] virtual const std::vector<std::byte>& name() const = 0;
  /// Starts to connect. Throws Error.
  virtual void dial(Connection& connection, Bytes peer_name) = 0;
  /// On return the provider touches no buffer of the application's for this connection.
  virtual void hang_up(Connection& connection) = 0;
  /// Frees what is left of a connection that has hung up and has no work.
  virtual void forget(Connection& connection) = 0;

  /// Whether serve() is wanted at every poll, and not only now and then.
  [[nodiscard]] virtual bool busy() const { return false; }
  /// Takes the provider's news of connections. Returns whether there was any.
  virtual bool serve() { return false; }
  virtual void on_hello(Bytes /*body*/) {}
};

/// An FI_EP_MSG endpoint for each peer, and a listener. Throws Error.
std::unique_ptr<Endpoints> make_connected_endpoints(Resources& resources);
/// One FI_EP_RDM endpoint for all peers. Throws Error.
std::unique_ptr<Endpoints> make_datagram_endpoint(Resources& resources);

/// Throws Error.
std::vector<std::byte> name_of(fid& endpoint);
/// With zeros after it, since providers read an address by its format and not by our length.
std::vector<std::byte> padded(Bytes name);

}  // namespace tagwire::ofi
