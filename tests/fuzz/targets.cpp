// The fuzzer's entry point, and the parsers that need no engine.
#include "tests/fuzz/targets.hpp"

#include "lib/bootstrap/control.hpp"
#include "lib/queue/address.hpp"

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
    default: play_job(script);
  }
  return 0;
}
