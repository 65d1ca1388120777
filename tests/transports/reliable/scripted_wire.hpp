// A wire whose other end is played by the test, datagram by datagram.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "lib/transport/wire.hpp"
#include "transports/reliable/format.hpp"

namespace tagwire {

/// An address is one byte. Only resolve() allocates, once `inbox` has room.
class ScriptedWire final : public Wire {
 public:
  struct Way : Route {
    [[nodiscard]] std::string describe() const override { return "a scripted peer"; }
    std::uint8_t address = 0;
  };

  explicit ScriptedWire(const Limits& limits = {least_mtu, 8, true}) : limits_(limits) {}

  [[nodiscard]] std::string_view name() const override { return "scripted"; }
  [[nodiscard]] Limits limits() const override { return limits_; }
  [[nodiscard]] std::vector<std::byte> address() const override { return {std::byte{0}}; }
  [[nodiscard]] int descriptor() const override { return -1; }

  std::unique_ptr<Route> resolve(Bytes address) override {
    if (address.size() != 1) throw Error(Errc::bad_argument, "its address is malformed");
    auto way = std::make_unique<Way>();
    way->address = std::to_integer<std::uint8_t>(address[0]);
    way->mtu = least_mtu;
    way->backlog = 64;
    return way;
  }
  std::uint32_t register_memory(MutableBytes /*memory*/) override {
    if (refuses_memory) throw Error(Errc::system, "no more memory can be registered");
    return 0;
  }

  std::size_t send(Route& route, std::span<const Datagram> burst) override {
    burst = burst.first(std::min(burst.size(), room));
    room -= burst.size();
    if (slow_device) in_device += burst.size();
    for (const Datagram& datagram : burst) on_send(static_cast<Way&>(route).address, datagram);
    return burst.size();
  }
  /// A slow device finishes one datagram each time that it is asked.
  std::size_t reap() override { return in_device == 0 ? 0 : in_device--; }

  std::span<const Arrival> receive() override { return inbox; }
  void release() override { inbox.clear(); }
  std::string service() override { return trouble; }

  std::function<void(std::uint8_t, const Datagram&)> on_send = [](auto, const auto&) {};
  std::vector<Arrival> inbox;
  std::size_t room = SIZE_MAX;
  std::size_t in_device = 0;
  bool slow_device = false;
  bool refuses_memory = false;
  std::string trouble;

 private:
  Limits limits_;
};

/// A datagram whose header has the right length.
inline std::vector<std::byte> packet_of(reliable::PacketHeader header, Bytes body = {}) {
  header.length = static_cast<std::uint16_t>(sizeof header + body.size());
  std::vector<std::byte> bytes;
  bytes.reserve(header.length);
  append(bytes, bytes_of(header));
  append(bytes, body);
  return bytes;
}

}  // namespace tagwire
