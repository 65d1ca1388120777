// A queue's transports, and the choice among them for each peer.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "lib/queue/address.hpp"
#include "lib/transport/transport.hpp"

namespace tagwire {

/// A link, and what it runs on.
struct RoutedLink {
  Link* link;
  double bandwidth;  ///< Bytes a second, at the slower end.
  std::string transport;
  std::string device;  ///< Empty if the transport has none, or uses all.
  std::string peer_device;
};

class Router {
 public:
  explicit Router(const TransportContext& context);

  /// Among equals, transports are preferred in the order added. Peers see `route`, with the
  /// transport's address, and with its name unless it talks to those of another.
  void add(std::unique_ptr<Transport> transport, QueueAddress::Route route = {});
  /// Makes it active, though it reaches no peer. Not during a poll.
  void poll_also(Transport& transport) { active_.push_back(&transport); }
  /// Notes why a transport could not be opened, for the error if no other reaches a peer.
  void reject(std::string_view name, std::string_view reason);
  void destroy_transports();

  [[nodiscard]] bool has(std::string_view name) const;
  /// "; name: reason" for each.
  [[nodiscard]] const std::string& rejections() const { return rejections_; }

  [[nodiscard]] const QueueAddress& address() const { return address_; }

  /// Throws Error with Errc::unreachable that says what each side offers and why each failed.
  Link& connect(const QueueAddress& peer);
  Link& connect_to_self();

  /// Whether rails() can ever give more than one.
  [[nodiscard]] bool has_rails() const { return has_rails_; }
  /// What connect() gives, then the equally good links on other devices. The peer gets the same
  /// list. Any of them may be new, and so needs an owner before the next poll. Throws as connect().
  std::vector<RoutedLink> rails(const QueueAddress& peer, std::size_t most = SIZE_MAX);

  /// What connect() gives, and the next link of its transport. Either may be null, or new, and
  /// so need an owner before the next poll.
  std::pair<Link*, Link*> first_two(const QueueAddress& peer);

  /// Transport::service() of all. Returns whether anything happened.
  bool service() {
    bool happened = false;
    for (Transport* transport : active_) happened |= transport->service();
    return happened;
  }

  /// Transport::forget() of all.
  [[nodiscard]] bool forget(const Identity& peer) {
    bool done = true;
    for (const auto& transport : transports_) done &= transport->forget(peer);
    return done;
  }

  /// Those that can have work to do.
  [[nodiscard]] std::span<Transport* const> active() const { return active_; }

 private:
  [[noreturn]] void throw_unreachable(const QueueAddress& peer, std::string failures) const;

  std::vector<Transport*> active_;
  std::unique_ptr<Transport> self_;
  std::vector<std::unique_ptr<Transport>> transports_;
  QueueAddress address_;  ///< Has a route for each of `transports_`.
  std::string rejections_;
  bool has_rails_ = false;
};

}  // namespace tagwire
