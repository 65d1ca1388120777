// Our rings beside the stock libmlx5, and on frames that are not what they should be.
#include <gtest/gtest.h>
#include <infiniband/mlx5dv.h>

#include <random>

#include "tests/transports/mlx5/bench.hpp"
#include "tests/transports/mlx5/model/packets.hpp"

namespace tagwire::mlx5 {
namespace {

/// What an adapter can see of a queue pair.
struct Inside {
  explicit Inside(const Bench& bench) {
    ibv_qp* pair = bench.queues.pair();
    mlx5dv_obj object{};
    object.qp = {pair, &qp};
    object.cq = {pair->recv_cq, &cq};
    EXPECT_EQ(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ), 0);
  }

  [[nodiscard]] std::uint32_t head() const { return be32toh(qp.dbrec[1]); }
  [[nodiscard]] std::uint8_t& send_byte(std::uint32_t block, std::size_t at) const {
    return static_cast<std::uint8_t*>(qp.sq.buf)[(64 * block + at) % (64 * qp.sq.wqe_cnt)];
  }
  [[nodiscard]] model::Frame wqe(std::uint32_t block, std::size_t size) const {
    model::Frame bytes;
    for (std::size_t at = 0; at < size; ++at) bytes.push_back(send_byte(block, at));
    return bytes;
  }
  [[nodiscard]] std::uint8_t* doorbell() const { return static_cast<std::uint8_t*>(qp.bf.reg); }

  mlx5dv_qp qp{};
  mlx5dv_cq cq{};
};

// Each register is wiped before a post, so that it shows just what was stored.
TEST(Oracle, SendsEqualTheLibrarysAcrossBothWraps) {
  Memory memory;
  Bench ours{memory};
  Bench theirs{memory};
  const Inside our{ours};
  const Inside their{theirs};
  const Template peer{Headers::between(us, us)};
  std::minstd_rand random{1};
  int wraps = 0;
  int straddles = 0;
  int completions = 0;
  for (std::size_t half = 0; wraps < 2; half ^= our.qp.bf.size) {
    std::vector<Datagram> burst;
    for (std::size_t count = random() % 4 != 0 ? 1 : 1 + random() % longest_burst; count > 0;
         --count) {
      burst.push_back(ours.datagram(burst.size(), 1 + random() % (random() % 4 != 0 ? 200 : 1472)));
    }
    const std::uint32_t first = our.head();
    for (const Inside* side : {&our, &their}) std::memset(side->doorbell(), 0xee, 512);
    ASSERT_EQ(ours.queues.sends().send(peer, burst), burst.size());
    mlx5_model_step();
    ours.queues.sends().reap();

    const std::uint32_t last = first + burst.size() - 1;
    Chain<ibv_send_wr> chain;
    add_frames(chain, burst);
    const bool signalled = our.send_byte(last, 11) != 0;
    if (signalled) chain.requests[chain.count - 1].send_flags |= IBV_SEND_SIGNALED;
    ASSERT_EQ(ibv_post_send(theirs.queues.pair(), chain.requests.data(), &chain.refused), 0);
    mlx5_model_step();
    ibv_wc done{};
    ASSERT_EQ(ibv_poll_cq(theirs.queues.pair()->send_cq, 1, &done), signalled ? 1 : 0);
    ASSERT_EQ(done.status, IBV_WC_SUCCESS);
    completions += signalled ? 1 : 0;

    ASSERT_EQ(our.head(), their.head());
    const bool inlined = (chain.requests[0].send_flags & IBV_SEND_INLINE) != 0;
    const std::size_t size = inlined ? 76 + burst[0].size() : 64 * burst.size();
    ASSERT_EQ(our.wqe(first, size), their.wqe(first, size)) << "at block " << first;
    // BlueFlame also copies the stale bytes that follow a WQE in its last block.
    for (std::size_t at = 0; at < 512; ++at) {
      if (inlined && at >= half + size && at < half + (size + 63) / 64 * 64) continue;
      ASSERT_EQ(our.doorbell()[at], their.doorbell()[at]) << "register byte " << at;
    }
    ASSERT_EQ(our.doorbell()[half + 3], 0x0a);
    wraps += our.head() < first ? 1 : 0;
    straddles += inlined && first % 512 + (size + 63) / 64 > 512 ? 1 : 0;
  }
  EXPECT_GT(straddles, 5);
  EXPECT_GT(completions, 1000);
  EXPECT_LT(completions, 2 * 65536 / 64 + 1);
}

model::Frame finished_frame(Bytes bytes) {
  const auto* start = reinterpret_cast<const std::uint8_t*>(bytes.data());
  model::Frame frame{start, start + bytes.size()};
  model::fill_checksums(frame, 0xc0);
  return frame;
}

void arrive(const model::Frame& frame) { mlx5_model_arrive(frame.data(), frame.size()); }

TEST(Oracle, ReceivesEqualTheLibrarysAcrossBothWraps) {
  constexpr End other{us.mac, us.ip, us.port + 1};
  Memory memory;
  Bench ours{memory};
  Bench theirs{memory, {other, 1, false}};
  const Inside our{ours};
  const Inside their{theirs};
  ours.stock_rings();
  ASSERT_EQ(post_buffers(theirs, 0, Queues::receive_depth), 0);
  ours.queues.steer();
  theirs.queues.steer();
  ReceiveRing& ring = ours.queues.receives().front();
  for (std::size_t taken = 0, count = 1; taken < 70000; taken += count, count = count % 31 + 2) {
    const Datagram datagram = ours.datagram(0, 20 + taken % 100);
    const MutableBytes frame = frame_around(datagram);
    for (std::size_t i = 0; i < count; ++i) arrive(finished_frame(frame));
    std::array<Arrival, longest_burst> arrivals;
    ASSERT_EQ(ring.receive(arrivals), count);
    ASSERT_TRUE(std::ranges::equal(arrivals[count - 1].bytes, datagram.head));
    ring.release();

    reinterpret_cast<Headers*>(frame.data())->udp.to = other.port;
    for (std::size_t i = 0; i < count; ++i) arrive(finished_frame(frame));
    std::array<ibv_wc, longest_burst> done{};
    ASSERT_EQ(ibv_poll_cq(theirs.queues.pair()->recv_cq, done.size(), done.data()), count);
    ASSERT_EQ(done[count - 1].status, IBV_WC_SUCCESS);
    ASSERT_EQ(done[count - 1].byte_len, frame.size());
    ASSERT_NE(done[count - 1].wc_flags & IBV_WC_IP_CSUM_OK, 0U);
    ASSERT_EQ(post_buffers(theirs, taken, count), 0);

    ASSERT_EQ(our.qp.dbrec[0], their.qp.dbrec[0]);
    ASSERT_EQ(our.cq.dbrec[0], their.cq.dbrec[0]);
    ASSERT_EQ(std::memcmp(our.qp.rq.buf, their.qp.rq.buf, 16 * Queues::receive_depth), 0);
  }
  ring.completions().arm();
  ASSERT_EQ(ibv_req_notify_cq(theirs.queues.pair()->recv_cq, 0), 0);
  EXPECT_EQ(our.cq.dbrec[1], their.cq.dbrec[1]);
  EXPECT_EQ(std::memcmp(our.cq.cq_uar, their.cq.cq_uar, 0x28), 0);
  EXPECT_NE(static_cast<std::uint64_t*>(our.cq.cq_uar)[4], 0U);
}

TEST(Oracle, BothReadAnErrorCompletionAlike) {
  Memory memory;
  const model::Frame too_long = [&] {
    model::Frame frame = finished_frame(frame_around(Bench{memory}.datagram(0, 100)));
    frame.resize(slot_size + 1);
    return frame;
  }();
  {
    Bench theirs{memory};
    ASSERT_EQ(post_buffers(theirs, 0, 2), 0);
    theirs.queues.steer();
    arrive(too_long);
    std::array<ibv_wc, 2> done{};
    ASSERT_EQ(ibv_poll_cq(theirs.queues.pair()->recv_cq, 2, done.data()), 2);
    EXPECT_EQ(done[0].status, IBV_WC_LOC_LEN_ERR);
    EXPECT_EQ(done[1].status, IBV_WC_WR_FLUSH_ERR);
  }
  Bench ours{memory};
  ours.stock_rings();
  ours.queues.steer();
  arrive(too_long);
  std::array<Arrival, 1> arrivals;
  EXPECT_EQ(ours.queues.receives()[0].receive(arrivals), 0U);
  EXPECT_EQ(ours.queues.receives()[0].syndrome(), MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
}

TEST(Model, StopsAtAWrongKey) {
  Memory memory;
  Bench bench{memory};
  Datagram datagram = bench.datagram(0, 1000);
  ++datagram.key;
  const auto send = [&] {
    bench.queues.sends().send(Template{Headers::between(us, us)}, {&datagram, 1});
    mlx5_model_step();
  };
  EXPECT_DEATH(send(), "unknown key");
}

TEST(Rings, AFullSendRingTakesNoMoreUntilTheAdapterMoves) {
  Memory memory;
  Bench bench{memory};
  const Template peer{Headers::between(us, us)};
  for (const std::size_t count : {1, 7}) {
    const std::vector burst(count, bench.datagram(0, 150));
    SendRing& ring = bench.queues.sends();
    std::size_t taken = ring.reap();
    while (const std::size_t more = ring.send(peer, burst)) taken += more;
    EXPECT_EQ(ring.reap(), taken);
    EXPECT_GT(taken, 100U);
    mlx5_model_step();
    EXPECT_LT(ring.reap(), 64U);
  }
}

TEST(Rings, DamagedFramesAreSkipped) {
  Memory memory;
  Bench bench{memory};
  bench.stock_rings();
  bench.queues.steer();
  ReceiveRing& ring = bench.queues.receives().front();
  const model::Frame good = finished_frame(frame_around(bench.datagram(0, 4)));
  const auto passes = [&](std::size_t at, std::uint8_t value, std::uint8_t checksums) {
    model::Frame frame = good;
    frame[40] = frame[41] = 0;
    model::fill_checksums(frame, 0xc0 ^ checksums);
    frame[at] = value;
    model::fill_checksums(frame, checksums & 0x40);
    arrive(frame);
    std::array<Arrival, 1> arrivals;
    const bool passed = ring.receive(arrivals) == 1;
    EXPECT_EQ(ring.take_skipped(), passed ? 0U : 1U);
    return passed ? std::optional{arrivals[0]} : std::nullopt;
  };
  EXPECT_EQ(passes(15, 2, 0xc0)->bytes.size(), 4U) << "padding is no part of it";
  EXPECT_TRUE(passes(15, 3, 0xc0)->congested);
  EXPECT_FALSE(passes(22, 1, 0)) << "the IP checksum is wrong";
  EXPECT_FALSE(passes(43, 0, 0)) << "the UDP checksum is wrong";
  EXPECT_FALSE(passes(20, 0x20, 0xc0)) << "a first fragment";
  EXPECT_FALSE(passes(39, 7, 0xc0)) << "a length under the header's";
  EXPECT_FALSE(passes(39, 27, 0xc0)) << "a length past the frame";
}

// Tunnelled frames all have the same outer headers.
TEST(Rings, FlowsSpreadOverQueuesAlsoInsideGre) {
  Memory memory;
  Bench bench{memory, {us, 4, true}};
  bench.stock_rings();
  bench.queues.steer();
  const Datagram datagram = bench.datagram(0, 50);
  for (const bool tunnelled : {false, true}) {
    for (std::uint16_t port = 1; port <= 200; ++port) {
      model::Frame frame = finished_frame(
          frame_around(datagram, {us.mac, us.ip, static_cast<std::uint16_t>(port * 321)}));
      if (tunnelled) {
        model::Frame outer{frame.begin() + 14, frame.begin() + 38};
        outer[9] = protocol_gre;
        model::set_field(&outer[20], 4, ether_type_ipv4);
        frame.insert(frame.begin() + 14, outer.begin(), outer.end());
      }
      arrive(frame);
    }
    std::size_t total = 0;
    for (ReceiveRing& ring : bench.queues.receives()) {
      std::array<Arrival, 200> arrivals;
      const std::size_t count = ring.receive(arrivals);
      ASSERT_GT(count, 0U);
      EXPECT_TRUE(std::ranges::equal(arrivals[0].bytes, datagram.head));
      total += count;
    }
    EXPECT_EQ(total, 200U);
  }
}

}  // namespace
}  // namespace tagwire::mlx5
