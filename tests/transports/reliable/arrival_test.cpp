// What the reliable transport makes of each datagram that arrives.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <set>

#include "lib/queue/engine.hpp"
#include "tests/transports/reliable/scripted_wire.hpp"
#include "transports/reliable/reliable.hpp"

namespace {
std::size_t allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(size, 1))) return memory;
  throw std::bad_alloc{};
}
void* operator new[](std::size_t size) { return operator new(size); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }
void operator delete[](void* memory) noexcept { operator delete(memory); }
void operator delete[](void* memory, std::size_t /*size*/) noexcept { operator delete(memory); }

namespace tagwire::reliable {
namespace {

using Buffer = std::vector<std::byte>;

constexpr std::uint64_t key = 99;
constexpr std::uint32_t epoch = 7;

template <class... Records>
Buffer joined(const Records&... records) {
  Buffer bytes;
  (append(bytes, bytes_of(records)), ...);
  return bytes;
}

/// The serial of messages follows that of the request, so a polling owner predicts them.
PacketHeader header_of(Type type) {
  const Sequence serial = first_sequence + (type == Type::messages ? 1 : 0);
  return {key, epoch, 0, first_sequence, serial, first_sequence, 0, 64, 0, type, 1};
}

Buffer hello(Type type, Rank rank, std::uint32_t its_epoch = 8) {
  Buffer body = joined(Hello{{key, rank}, its_epoch, 0});
  if (type == Type::request) body.push_back(std::byte{1});
  PacketHeader header = header_of(type);
  header.sequence = digest(body);
  return packet_of(header, body);
}

const Buffer frame =
    joined(FrameHeader{0, protocol::header_of(protocol::Kind::eager).control, 0, 0});

/// A packet with one sound message, after `change` to its header.
Buffer message(void (*change)(PacketHeader&) = [](PacketHeader&) {}) {
  PacketHeader header = header_of(Type::messages);
  header.length = sizeof header + sizeof(FrameHeader);
  change(header);
  Buffer bytes = joined(header);
  append(bytes, frame);
  return bytes;
}

/// Rank 0 of three, to which rank 1 has connected. The parameter says whether its owner is away.
class Arrivals : public testing::TestWithParam<bool> {
 protected:
  Arrivals() {
    auto wire = std::make_unique<ScriptedWire>();
    wire_ = wire.get();
    auto transport = std::make_unique<ReliableTransport>(
        engine_.transport_context(), std::move(wire), [] { return Instant{}; }, epoch);
    transport_ = transport.get();
    engine_.router().add(std::move(transport));
    EXPECT_GT(arrive(hello(Type::request, 1)), 0) << "allocations are not being counted";
    engine_.service();
  }

  /// However many were dropped, the connection still works.
  void TearDown() override {
    arrive(message());
    engine_.service();
    EXPECT_EQ(engine_.counters()[Count::unexpected], 1);
  }

  /// Returns how many allocations it caused.
  std::size_t arrive(Bytes datagram) {
    wire_->inbox.push_back({datagram});
    const std::size_t before = allocations;
    GetParam() ? void(transport_->async_poll()) : void(transport_->service());
    return allocations - before;
  }

  /// `reason` and packets_received are the only counters that move.
  void expect_dropped(Count reason, Bytes datagram) {
    std::vector<Counter> expected = engine_.counters().list();
    ++expected[static_cast<std::size_t>(reason)].value;
    ++expected[static_cast<std::size_t>(Count::packets_received)].value;
    const std::size_t room = wire_->room;
    EXPECT_EQ(arrive(datagram), 0);
    EXPECT_EQ(wire_->room, room) << "it was answered";
    engine_.service();
    const std::vector<Counter> found = engine_.counters().list();
    for (std::size_t i = 0; i < found.size(); ++i) {
      EXPECT_EQ(found[i].value, expected[i].value) << found[i].name;
    }
  }

 private:
  Engine engine_{{{key, 0}, 3, Settings::from(), nullptr}};
  ScriptedWire* wire_;
  ReliableTransport* transport_;
};

INSTANTIATE_TEST_SUITE_P(Owner, Arrivals, testing::Bool(),
                         [](const auto& away) { return away.param ? "away" : "polling"; });

TEST_P(Arrivals, Short) {
  for (const Buffer& whole : {message(), hello(Type::request, 2)}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      expect_dropped(Count::packets_short, Bytes{whole}.first(size));
    }
  }
}

TEST_P(Arrivals, Foreign) {
  for (Buffer datagram : {message(), hello(Type::request, 2), Buffer(100, std::byte{'x'})}) {
    datagram[offsetof(PacketHeader, key)] ^= std::byte{1};
    expect_dropped(Count::packets_foreign, datagram);
  }
}

TEST_P(Arrivals, Stale) {
  for (Buffer datagram : {message(), hello(Type::request, 2)}) {
    datagram[offsetof(PacketHeader, epoch)] ^= std::byte{1};
    expect_dropped(Count::packets_stale, datagram);
  }
  expect_dropped(Count::packets_stale, hello(Type::request, 1, 9));  // Another incarnation.
  expect_dropped(Count::packets_stale, hello(Type::reply, 1, 9));
  expect_dropped(Count::packets_stale, hello(Type::reply, 2));  // Nobody asked.
}

TEST_P(Arrivals, Garbled) {
  const Sequence sent = first_sequence;
  Buffer too_many;
  while (too_many.size() < Wire::least_mtu) append(too_many, frame);
  for (const Buffer& datagram : {
           message([](PacketHeader& header) { header.type = Type{0}; }),
           message([](PacketHeader& header) { header.type = Type{200}; }),
           message([](PacketHeader& header) { header.type = Type::close; }),
           message([](PacketHeader& header) { header.length = 3; }),
           message([](PacketHeader& header) { header.length = sizeof header; }),
           message([](PacketHeader& header) { header.length -= 1; }),
           message([](PacketHeader& header) { header.connection = 1; }),
           message([](PacketHeader& header) { header.ack = first_sequence + 1; }),
           packet_of(header_of(Type::messages), too_many),
           packet_of(header_of(Type::lent), joined(FrameHeader{1, 0, 0, 0})),
           packet_of(header_of(Type::ack)),
           packet_of(header_of(Type::ack), joined(sent + 100)),
           packet_of(header_of(Type::ack), joined(sent, sent)),
           packet_of(header_of(Type::ack), joined(sent, Range{sent + 1, sent + 2})),
           packet_of(header_of(Type::reply), joined(sent)),
       }) {
    SCOPED_TRACE(testing::PrintToString(datagram));
    expect_dropped(Count::packets_garbled, datagram);
  }
}

TEST_P(Arrivals, GarbledRequestsWithTheRightKey) {
  expect_dropped(Count::packets_garbled, hello(Type::request, 0));  // In our own name.
  const Buffer sound = hello(Type::request, 2);
  const Bytes body = Bytes{sound}.subspan(sizeof(PacketHeader));
  PacketHeader header = header_of(Type::request);
  header.sequence = digest(body);
  for (std::size_t place = 0; place < body.size(); ++place) {
    SCOPED_TRACE(place);
    expect_dropped(Count::packets_garbled, packet_of(header, body.first(place)));
    Buffer changed = sound;
    changed[sizeof header + place] ^= std::byte{0x10};
    expect_dropped(Count::packets_garbled, changed);
  }
}

/// What Inbound should know, in counts from first_sequence, which do not wrap.
struct InboundModel {
  [[nodiscard]] Inbound::Verdict judge(int count) const {
    using Verdict = Inbound::Verdict;
    if (count < expected || beyond.contains(count)) return Verdict::duplicate;
    if (count - expected >= max_span) return Verdict::out_of_reach;
    return count == expected ? Verdict::next : Verdict::early;
  }
  void record(int count) {
    beyond.insert(count);
    while (beyond.erase(expected) == 1) ++expected;
  }

  int expected = 0;
  int delivered = 0;
  std::set<int> beyond;
};

void compare(const Inbound& inbound, const InboundModel& model) {
  RC_ASSERT(inbound.expected() - first_sequence == model.expected);
  RC_ASSERT(inbound.undelivered() == model.expected - model.delivered);
  std::set<int> beyond;
  Sequence previous = inbound.expected();
  for (const Range& range : inbound.ranges()) {
    RC_ASSERT(range.begin - previous > 0 && range.end - range.begin > 0);
    for (Sequence it = range.begin; it != range.end; it = it + 1)
      beyond.insert(it - first_sequence);
    previous = range.end;
  }
  RC_ASSERT(beyond == model.beyond);
}

TEST(Inbound, AgreesWithASetAcrossTheWrap) {
  EXPECT_TRUE(rc::check([] {
    const auto within = [](int low, int high) {
      return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high));
    };
    Counters counters;
    Packets packets{std::make_unique<ScriptedWire>(), counters};
    Inbound inbound;
    InboundModel model;
    const int spread = within(2, 48);
    while ((first_sequence + model.expected).value - 32 > 1000) {  // Until well past the wrap.
      const int far = within(0, 16) == 0 ? max_span - spread / 2 : 0;
      const int count = model.expected + (within(0, 8) == 0 ? 0 : far + within(-2, spread));
      const Sequence sequence = first_sequence + count;
      RC_ASSERT(inbound.judge(sequence) == model.judge(count));
      if (model.judge(count) >= Inbound::Verdict::duplicate) continue;
      RC_ASSERT(inbound.hold(packets, sequence, bytes_of(count)));
      inbound.record(sequence);
      model.record(count);
      compare(inbound, model);
      if (within(0, 4) != 0) continue;
      while (Packet* packet = inbound.take_due()) {
        Bytes body = packet->body();
        const int due = model.delivered++;
        RC_ASSERT(take<int>(body).value_or(-1) == due);
        packets.recycle(*packet);
      }
      RC_ASSERT(model.delivered == model.expected);
    }
  }));
}

}  // namespace
}  // namespace tagwire::reliable
