// What the reliable transport needs from below: datagrams that may be lost, repeated or reordered.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/bytes.hpp"

namespace tagwire {

/// A datagram to send: `head`, then `body`.
struct Datagram {
  /// This many bytes before `head` are the wire's to write, for headers of its own.
  static constexpr std::size_t headroom = 64;

  [[nodiscard]] std::size_t size() const { return head.size() + body.size(); }

  MutableBytes head;      ///< In memory that register_memory() has seen,
  std::uint32_t key = 0;  ///< and what that returned.
  Bytes body;             ///< Empty, or a part of `lender`.
  Bytes lender;           ///< A whole buffer of the application's.
};

/// A datagram that has arrived. It may have been padded.
struct Arrival {
  Bytes bytes;
  bool congested = false;  ///< The network has marked it (ECN).
};

/// The way to one peer. A wire derives its own kind, and gets no other back.
struct Route {
  virtual ~Route() = default;
  /// For error messages: the peer's address, and our device or port.
  [[nodiscard]] virtual std::string describe() const = 0;
  /// Why the peer can no longer be reached, to follow describe(); or nothing.
  [[nodiscard]] virtual std::string fault() const { return {}; }

  std::size_t mtu = 0;      ///< The largest datagram that both ends take. At least `least_mtu`.
  std::size_t backlog = 0;  ///< How many of that size can wait for our receive() without loss.
};

/// One thread at a time calls a wire, but not always the same one.
class Wire {
 public:
  static constexpr std::size_t least_mtu = 512;

  struct Limits {
    std::size_t mtu;    ///< No route's is larger. Under 65,536.
    std::size_t burst;  ///< Sending more datagrams than this at once saves nothing.
    bool gathers;       ///< Whether a datagram may have a body.
    /// Whether send() has finished with a datagram on return, and needs neither registered memory
    /// nor headroom.
    bool copies = false;
  };

  virtual ~Wire() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual Limits limits() const = 0;
  /// At most 384 bytes.
  [[nodiscard]] virtual std::vector<std::byte> address() const = 0;
  /// How often address() has changed, after which peers have to be told.
  [[nodiscard]] virtual std::uint32_t moves() const { return 0; }
  /// `address` may come from anyone. Throws Error with the reason if it is out of reach.
  virtual std::unique_ptr<Route> resolve(Bytes address) = 0;

  /// Makes memory fit to send from. It lasts until it is deregistered, or outlives the wire.
  /// Throws Error.
  virtual std::uint32_t register_memory(MutableBytes /*memory*/) { return 0; }
  /// Takes what register_memory() returned, once reap() has seen all datagrams in that memory
  /// through.
  virtual void deregister_memory(std::uint32_t /*key*/) {}

  /// Takes datagrams from the front of `burst`, and returns how many; the others are offered again
  /// later. One that can never be sent counts as taken. Their bytes stay as they are until reap().
  virtual std::size_t send(Route& route, std::span<const Datagram> burst) = 0;
  /// How many of the datagrams taken last may still be read by the device. Calls of this alone
  /// must see it through every datagram that has a body.
  virtual std::size_t reap() { return 0; }
  /// This lender, or if it is empty any, may go back to the application. A later one at the same
  /// address may have other pages.
  virtual void forget(Bytes /*lender*/) {}

  /// Does not wait. The result is valid until release(), which follows each that is not empty.
  virtual std::span<const Arrival> receive() = 0;
  virtual void release() {}

  /// Makes descriptor() readable at the next arrival; the caller then tries receive() once more.
  /// False if the wire cannot tell of arrivals, and so has to be polled.
  virtual bool arm() { return true; }
  [[nodiscard]] virtual int descriptor() const = 0;

  /// The slow part of polling, every few milliseconds. Returns why the wire is of no more use, or
  /// nothing.
  virtual std::string service() { return {}; }
};

}  // namespace tagwire
