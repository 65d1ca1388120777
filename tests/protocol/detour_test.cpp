// Two real engines with two devices each, whose first link is cut at every step of an exchange.
#include <gtest/gtest.h>

#include "tests/protocol/scripted_peer.hpp"

namespace tagwire::protocol {
namespace {

/// Keeps all that it has sent. Its keys name it, so that one which strays to another link shows.
class KeepingLink final : public Link {
 public:
  explicit KeepingLink(std::uint64_t key)
      : Link({.max_payload = 1024, .eager_limit = 4096, .reads = true}), key_(key) {}

  bool send(const Header& header, Cursor& payload, std::size_t offset,
            std::size_t length) override {
    if (!connected || sent.size() - carried >= 3) return false;
    std::vector<std::byte>& message = sent.emplace_back(sizeof header + length);
    std::memcpy(message.data(), &header, sizeof header);
    payload.read(offset, std::span{message}.subspan(sizeof header));
    return true;
  }
  std::optional<RegisteredBuffer> register_memory(Bytes buffer,
                                                  RegisteredBuffer::To /*to*/) override {
    ++registered;
    return RegisteredBuffer{{reinterpret_cast<std::uintptr_t>(buffer.data()), key_}};
  }
  void deregister_memory(const RegisteredBuffer& /*registration*/) override { --registered; }
  bool get(Transfer& transfer) override {
    EXPECT_EQ(transfer.remote.key, key_);
    reads.push_back(&transfer);
    return true;
  }
  Put put(Bytes /*part*/, const RemoteBuffer& remote, std::uint32_t /*notice*/) override {
    EXPECT_EQ(remote.key, key_);
    return Put::refused;
  }
  void give_up() override { given_up = true; }
  std::optional<Remains> take_remains() override {
    connected = false;
    return Remains{received, 0, sent, std::exchange(reads, {})};
  }
  void disconnect() override { connected = false; }

  std::vector<std::vector<std::byte>> sent;
  std::vector<Transfer*> reads;
  std::size_t carried = 0;
  std::uint64_t received = 0;
  int registered = 0;
  bool connected = true;
  bool given_up = false;

 private:
  std::uint64_t key_;
};

constexpr std::array<std::size_t, 4> exchanged_sizes{8, 3000, 6000, 9};

struct DetourEnd {
  DetourEnd(Rank rank, Address& own, Address& peer, std::string_view setting)
      : engine(
            {{99, rank}, 2, Settings::from(std::vector{setting}), [&peer](Rank) { return peer; }}) {
    for (std::size_t i = 0; i < links.size(); ++i) add_device(engine, i, links[i], 1e9);
    own = engine.router().address().serialize();
  }
  Sink& sink() { return engine.transport_context().sink; }
  void lose(std::size_t link) { sink().lost(links.at(link), link == 0 ? "first cut" : "next cut"); }

  void start() {
    const Rank other = 1 - engine.rank();
    for (const std::size_t size : exchanged_sizes) {
      std::vector<std::byte>& data = out.emplace_back(size);
      for (std::size_t i = 0; i < size; ++i) data[i] = static_cast<std::byte>((i + size) % 251);
      work.push_back(&engine.receive({other, Tag{}}, std::span{in.emplace_back(size)}));
      work.push_back(&engine.send(other, Tag{}, std::span{data}, false));
    }
  }

  /// Ends a read, and carries a message, on each link that is not `cut`.
  void step(DetourEnd& to, bool cut) {
    engine.progress();
    if (links[0].given_up && links[0].connected) lose(0);
    for (std::size_t i = cut ? 1 : 0; i < links.size(); ++i) {
      KeepingLink& link = links[i];
      for (Transfer* read : std::exchange(link.reads, {})) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        std::memcpy(read->local.data(), reinterpret_cast<void*>(read->remote.address),
                    read->local.size());
        sink().transferred(*read, true);
      }
      if (link.carried == link.sent.size()) continue;
      if (to.links[i].owner == nullptr) to.sink().accept({99, engine.rank()}, to.links[i]);
      Bytes message = link.sent[link.carried++];
      const Header header = take<Header>(message).value_or(Header{});
      ++to.links[i].received;
      to.sink().deliver(to.links[i], header, message);
    }
  }

  std::deque<std::vector<std::byte>> out;
  std::deque<std::vector<std::byte>> in;
  std::vector<Operation*> work;
  std::array<KeepingLink, 2> links{KeepingLink{1}, KeepingLink{2}};
  Engine engine;
};

struct DetourPair {
  explicit DetourPair(std::string_view setting = "TAGWIRE_RENDEZVOUS=read")
      : near(0, addresses[0], addresses[1], setting), far(1, addresses[1], addresses[0], setting) {
    near.start();
    far.start();
  }
  void run(int steps, bool cut) {
    for (int i = 0; i < steps; ++i) {
      near.step(far, cut);
      far.step(near, cut);
    }
  }

  std::array<Address, 2> addresses;
  DetourEnd near;
  DetourEnd far;
};

void expect_all_arrived(DetourEnd& end) {
  for (const Operation* operation : end.work) {
    ASSERT_TRUE(operation->done);
    ASSERT_TRUE(operation->status.ok()) << end.engine.explain(operation->status);
  }
  EXPECT_TRUE(end.in == end.out);
  EXPECT_TRUE(end.engine.settled());
  EXPECT_EQ(end.links[0].registered, 0);
  EXPECT_EQ(end.engine.counters()[Count::failovers], 1);
}

TEST(Detour, LosesAndRepeatsNothingWhereverTheLinkIsCut) {
  for (const char* setting : {"TAGWIRE_RENDEZVOUS=read", "TAGWIRE_RENDEZVOUS=tid"}) {
    for (int round = 0; round < 40; ++round) {
      SCOPED_TRACE(std::string{setting} + " in round " + std::to_string(round));
      DetourPair pair{setting};
      pair.run(round / 2, false);
      pair.near.lose(0);
      if (round % 2 == 0) pair.far.lose(0);
      pair.near.start();
      pair.far.start();
      pair.run(60, true);
      expect_all_arrived(pair.near);
      expect_all_arrived(pair.far);
    }
  }
}

std::string why_it_failed(const DetourEnd& end) {
  return end.engine.explain(end.work.front()->status);
}

TEST(Detour, FailsWithBothReasonsIfTheSuccessorIsLostToo) {
  DetourPair pair;
  pair.near.lose(0);
  pair.near.lose(1);
  EXPECT_EQ(why_it_failed(pair.near), "rank 1: first cut; then next cut");
}

TEST(Detour, FailsIfThePeerAsksForWhatWasNeverSent) {
  DetourPair pair;
  pair.near.lose(0);
  pair.near.sink().deliver(pair.near.links[1], header_of(Kind::resume, 1000), {});
  EXPECT_NE(why_it_failed(pair.near).find("not kept"), std::string::npos);
}

TEST(Detour, FailsIfOurLinkCannotFollow) {
  DetourPair pair;
  pair.near.lose(0);
  pair.near.step(pair.far, true);
  pair.far.engine.service();
  pair.far.engine.service();
  EXPECT_NE(why_it_failed(pair.far).find("cannot follow"), std::string::npos);
}

}  // namespace
}  // namespace tagwire::protocol
