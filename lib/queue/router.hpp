// A queue's transports, and the choice of one for each peer.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/queue/address.hpp"
#include "transports/transport.hpp"

namespace tagwire {

class Router {
 public:
  explicit Router(const TransportContext& context);

  /// Transports are preferred in the order added.
  void add(std::unique_ptr<Transport> transport);
  /// Notes why a transport could not be opened, for the error if no other reaches a peer.
  void reject(std::string_view name, std::string_view reason);
  void destroy_transports();

  [[nodiscard]] bool has(std::string_view name) const;
  /// "; name: reason" for each.
  [[nodiscard]] const std::string& rejections() const { return rejections_; }

  [[nodiscard]] QueueAddress address() const;

  /// Throws Error with Errc::unreachable that says why each transport failed.
  Link& connect(const QueueAddress& peer);
  Link& connect_to_self();

  /// Those that can have work to do.
  [[nodiscard]] std::span<Transport* const> active() const { return active_; }

 private:
  Identity identity_;
  std::unique_ptr<Transport> self_;
  std::vector<std::unique_ptr<Transport>> transports_;
  std::vector<Transport*> active_;
  std::string rejections_;
};

}  // namespace tagwire
