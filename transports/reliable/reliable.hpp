// Loss recovery, written once: a Transport over any Wire.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "lib/transport/number_table.hpp"
#include "transports/reliable/connection.hpp"

namespace tagwire {

class ReliableTransport final : public NetworkTransport<ReliableTransport> {
 public:
  /// Has a progress thread, the real clock and a random epoch.
  static std::unique_ptr<Transport> with_thread(const TransportContext& context,
                                                std::unique_ptr<Wire> wire);

  /// Has no thread: whoever makes it calls async_poll() while the owner is away.
  ReliableTransport(const TransportContext& context, std::unique_ptr<Wire> wire,
                    std::function<Instant()> clock, std::uint32_t epoch);
  ReliableTransport(const ReliableTransport&) = delete;
  ReliableTransport& operator=(const ReliableTransport&) = delete;
  ~ReliableTransport() override;

  [[nodiscard]] std::string_view name() const override { return wire().name(); }
  [[nodiscard]] std::vector<std::byte> address() const override;
  Link& connect(const Identity& peer, Bytes address) override;
  [[nodiscard]] int descriptor() const override { return wire().descriptor(); }
  [[nodiscard]] bool drained() const override;
  bool forget(const Identity& peer) override;

  Duration async_poll() override;

 private:
  friend NetworkTransport;
  using Connection = reliable::Connection;
  using Caller = Connection::Caller;
  using Connections = std::vector<std::unique_ptr<Connection>>;

  static constexpr bool thread_moves_messages = true;
  bool poll_device() { return work(Caller::owner); }
  bool service_device();
  Duration arm_device();
  Duration sleep_limit();

  [[nodiscard]] Wire& wire() const { return resources_.packets.wire(); }
  [[nodiscard]] Connections::const_iterator place_of(const Identity& peer) const;
  [[nodiscard]] Connection* find(const Identity& peer) const;
  Connection& add_connection(const Identity& peer, std::uint32_t epoch, Bytes wire_address);

  /// One round of receiving, timers and sending. Returns whether anything arrived or was reported.
  bool work(Caller caller);
  /// Returns the counter of the reason to drop it, if there is one.
  std::optional<Count> on_arrival(const Arrival& arrival, Caller caller);
  std::optional<Count> on_hello(const reliable::PacketHeader& header, Bytes body);
  bool report();
  void check_deadlines();
  void check_wire();
  void dispatch() override;
  [[nodiscard]] Duration time_to_deadline() const;

  mutable reliable::Resources resources_;
  Connections connections_;  ///< Sorted by peer: a map takes 60 bytes more for each.
  NumberTable<Connection> by_number_;
  Duration sweep_interval_;
  Instant next_sweep_;
  Instant next_period_;
  Instant next_trim_{};
  std::uint32_t moves_ = 0;  ///< Of the wire, that the connections know of.
  bool has_thread_ = false;
  bool polled_async_ = false;  ///< async_poll() has changed what the owner last saw.
};

}  // namespace tagwire
