// The fuzzer's entry point, and the parsers that need no engine.
#include "tests/fuzz/targets.hpp"

#include "lib/bootstrap/control.hpp"
#include "lib/queue/address.hpp"
#include "lib/transport/wire.hpp"
#include "transports/udp/host.hpp"

namespace tagwire::fuzz {
namespace {

void parse_queue_address(Script& script) {
  QueueAddress sound{script.any<Identity>(), {}};
  for (std::size_t left = script.below(4); left > 0; --left) {
    sound.routes.push_back({std::string(script.below(8), 'x'), Buffer(script.any())});
  }
  const Bytes raw = script.flag() ? script.bytes(SIZE_MAX) : Bytes{};
  const Buffer bytes =
      raw.empty() ? script.damaged(sound.serialize()) : Buffer{raw.begin(), raw.end()};
  try {
    require(QueueAddress::parse(bytes).serialize() == bytes, "an address has one spelling");
  } catch (const Error& error) {
    require(error.code() == Errc::bad_argument && bytes != sound.serialize(),
            "only a bad address is refused");
  }
}

/// Its interfaces and routes are made up, so that it asks the kernel nothing.
udp::Host made_up_host(std::uint8_t node, bool dual_stack) {
  const auto ip = [](const std::string& text) { return udp::Ip::parse(text).value_or(udp::Ip{}); };
  udp::Surroundings surroundings{node,
                                 {{"lo", ip("127.0.0.1"), 104, 65536},
                                  {"eth0", ip("192.0.2." + std::to_string(node)), 120, 1500}},
                                 [](const udp::Ip& to) -> std::optional<std::size_t> {
                                   if (to.bytes.back() == 0) return std::nullopt;
                                   return 65536 >> (to.bytes.back() % 16);
                                 }};
  if (dual_stack) {
    surroundings.interfaces.push_back({"eth1", ip("2001:db8::" + std::to_string(node)), 64, 9000});
  }
  return {{}, std::move(surroundings)};
}

void parse_udp_address(Script& script) {
  const udp::Host host = made_up_host(1, script.flag());
  const std::uint8_t node = script.any();
  Buffer address = made_up_host(node, script.flag()).address(script.any());
  if (script.flag()) address.resize(script.below(address.size()));
  if (script.flag()) append(address, script.bytes(SIZE_MAX));
  try {
    const udp::Destination found = host.resolve(script.damaged(address));
    require(found.mtu >= Wire::least_mtu && found.mtu <= host.mtu(), "packets fit their buffers");
    require(found.port != 0 && found.ip.names_one_host() && !found.text().empty(),
            "a destination is one port of one host");
  } catch (const Error& error) {
    require(error.code() == Errc::bad_argument || error.code() == Errc::unreachable,
            "an address is malformed or out of reach");
  }
}

void decode_control_stream(Script& script) {
  control::Decoder decoder;
  std::string fed;
  std::string decoded;
  try {
    while (!script.ended()) {
      const Bytes part = script.bytes(script.any());
      const std::string piece = script.flag() ? std::string{control::as_text(part)}
                                              : control::encode(control::Kind::value, 0, part);
      fed += piece;
      decoder.feed(piece);
      while (const auto frame = decoder.next()) {
        decoded += control::encode(frame->kind, frame->rank, frame->payload);
      }
    }
  } catch (const Error& error) {
    require(error.code() == Errc::peer_failed, "a malformed stream is the peer's failure");
  }
  require(fed.starts_with(decoded), "frames are the stream, cut up");
}

}  // namespace
}  // namespace tagwire::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tagwire::fuzz;
  Script script{std::as_bytes(std::span{data, size})};
  switch (script.below(16)) {
    case 1: parse_queue_address(script); break;
    case 2: decode_control_stream(script); break;
    case 3: parse_udp_address(script); break;
    case 4:
    case 5:
    case 6: play_regions(script); break;
    default: play_job(script);
  }
  return 0;
}
