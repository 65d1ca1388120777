// Datagrams that do not belong, sent over loopback to a rank that is in the middle of a job.
#include <malloc.h>

#include <algorithm>

#include "lib/queue/address.hpp"
#include "tests/queue/harness.hpp"
#include "tests/queue/payload.hpp"
#include "tests/transport/wire/surroundings.hpp"
#include "transports/reliable/format.hpp"
#include "transports/udp/udp.hpp"

namespace tagwire::test {
namespace {

using reliable::PacketHeader;
using reliable::Type;

class Strays : public JobTest {
 protected:
  Strays() {
    const QueueAddress own = QueueAddress::parse(queue().address());
    const auto is_udp = [](const auto& route) { return route.transport == "udp"; };
    Bytes address = std::find_if(own.routes.begin(), own.routes.end(), is_udp)->address;
    header_.key = own.identity.key;
    header_.epoch = take<std::uint32_t>(address).value_or(0);
    header_.length = sizeof header_ + 10;  // Too little for a frame or a hello.
    header_.type = Type::messages;
    route_ = wire_->resolve(address);
  }

  /// Sends `size` bytes that start with `header_`, many times. Each must be counted as `name`.
  void expect_counted(std::string_view name, std::size_t size = 64) {
    std::array<std::byte, Datagram::headroom + 64> memory{};
    std::memcpy(&memory[Datagram::headroom], &header_, sizeof header_);
    const Datagram datagram{{&memory[Datagram::headroom], size}, 0, {}, {}};
    const std::uint64_t before = counter(name);
    const std::size_t heap = mallinfo2().uordblks;
    const Instant end = precise_now() + 20s;
    for (std::uint64_t sent = 1; sent <= 1000; ++sent) {
      ASSERT_EQ(wire_->send(*route_, {&datagram, 1}), 1U);
      while (sent % 50 == 0 && counter(name) < before + sent) {
        ASSERT_TRUE(precise_now() < end) << name << " is " << counter(name) - before;
        queue().progress();
      }
    }
    EXPECT_LT(mallinfo2().uordblks, heap + 16 * kib);
    pass_around_ring(large);
  }

  PacketHeader header_{};

 private:
  Surroundings surroundings_{{"TAGWIRE_DEVICES=lo"}};
  std::unique_ptr<Wire> wire_ = make_udp_wire(surroundings_.context());
  std::unique_ptr<Route> route_;
};

TEST_F(Strays, Short) {
  for (const std::size_t size : {0UL, 1UL, sizeof header_ - 1, sizeof header_ + 9}) {
    expect_counted("packets_short", size);
  }
}

TEST_F(Strays, Garbled) {
  for (const Type type : {Type::messages, Type::request, Type{0}, Type{200}}) {
    header_.type = type;
    expect_counted("packets_garbled");
  }
  header_.type = Type::ack;
  header_.connection = 1'000'000;
  expect_counted("packets_garbled");
}

TEST_F(Strays, Stale) {
  header_.epoch = header_.epoch - 1;
  expect_counted("packets_stale");
}

TEST_F(Strays, Foreign) {
  header_.key = ~header_.key;
  expect_counted("packets_foreign");
}

}  // namespace
}  // namespace tagwire::test
