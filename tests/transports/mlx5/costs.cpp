// Sends packets and takes them back, for count-instructions. Only the `counted` functions count.
// The library gets its frames and requests ready made, and checks nothing; our rings write the
// headers and check them.
#include <fmt/core.h>

#include "tests/transports/mlx5/bench.hpp"

namespace tagwire::mlx5 {
namespace {

constexpr std::size_t packets = 32768;

struct Ours {
  Ours(Bench& bench, std::span<const Datagram> its_burst)
      : burst(its_burst), sends(bench.queues.sends()), receives(bench.queues.receives()[0]) {
    bench.stock_rings();
  }

  [[gnu::noinline]] void counted_send() { sends.send(peer, burst); }
  [[gnu::noinline]] std::size_t counted_receive() {
    const std::size_t count = receives.receive(arrivals);
    receives.release();
    return count;
  }

  std::span<const Datagram> burst;
  SendRing& sends;
  ReceiveRing& receives;
  Template peer{Headers::between(us, us)};
  std::array<Arrival, longest_burst> arrivals{};
};

struct Theirs {
  Theirs(Bench& bench, std::span<const Datagram> burst) : pair(bench.queues.pair()) {
    add_frames(sends, burst);
    while (receives.count < burst.size()) {
      receives.add({bench.memory.buffer(receives.count), slot_size}, bench.region->lkey);
    }
    post_buffers(bench, 0, Queues::receive_depth);
  }

  [[gnu::noinline]] void counted_send() {
    unsigned& flags = sends.requests[sends.count - 1].send_flags;
    unsignalled += sends.count;
    if (unsignalled == 64) {
      ibv_poll_cq(pair->send_cq, 1, done.data());
      flags |= IBV_SEND_SIGNALED;
      unsignalled = 0;
    }
    ibv_post_send(pair, sends.requests.data(), &sends.refused);
    flags &= ~IBV_SEND_SIGNALED;
  }
  [[gnu::noinline]] std::size_t counted_receive() {
    const int count = ibv_poll_cq(pair->recv_cq, longest_burst, done.data());
    ibv_post_recv(pair, receives.requests.data(), &receives.refused);
    return count;
  }

  ibv_qp* pair;
  Chain<ibv_send_wr> sends;
  Chain<ibv_recv_wr> receives;
  std::array<ibv_wc, longest_burst> done{};
  std::size_t unsignalled = 0;
};

template <class Driver>
std::size_t drive(std::size_t count, std::size_t size) {
  Memory memory;
  Bench bench{memory};
  std::vector<Datagram> burst;
  while (burst.size() < count) burst.push_back(bench.datagram(burst.size(), size));
  Driver driver{bench, burst};
  bench.queues.steer();
  std::size_t arrived = 0;
  for (std::size_t sent = 0; sent < packets; sent += count) {
    driver.counted_send();
    mlx5_model_step();
    arrived += driver.counted_receive();
  }
  return arrived;
}

}  // namespace
}  // namespace tagwire::mlx5

/// costs rings|library BURST BYTES
int main(int /*count*/, char** words) {
  using namespace tagwire::mlx5;
  const auto run = std::string_view{words[1]} == "rings" ? drive<Ours> : drive<Theirs>;
  const std::size_t arrived = run(std::stoul(words[2]), std::stoul(words[3]));
  fmt::print("{}\n", arrived);
  return arrived == packets ? 0 : 1;
}
