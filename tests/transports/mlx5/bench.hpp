// A queue pair on the stepped model, driven either through our rings or through the stock library.
// Its frames come back to it.
#pragma once

#include <numeric>

#include "tests/transport/wire/surroundings.hpp"
#include "tests/transports/mlx5/model/adapter.hpp"
#include "transports/mlx5/ports.hpp"
#include "transports/mlx5/queues.hpp"

namespace tagwire::mlx5 {

inline constexpr End us{{2, 0, 0, 0, 0, 1}, 0x01004f0a, 0x581b};
inline constexpr std::uint32_t slot_size = 2048;
inline constexpr std::size_t longest_burst = 32;

/// Slots to send from, then buffers to receive into.
struct Memory {
  std::byte* slot(std::size_t i) { return &bytes[i * slot_size]; }
  std::byte* buffer(std::size_t i) { return slot(longest_burst + i); }

  std::vector<std::byte> bytes =
      std::vector<std::byte>((longest_burst + 4 * Queues::receive_depth) * slot_size);
};

struct Bench {
  explicit Bench(Memory& its_memory, const Queues::Shape& shape = {us, 1, false})
      : memory(its_memory), queues(device, shape, nullptr) {}

  void stock_rings() {
    std::size_t first = 0;
    for (ReceiveRing& ring : queues.receives()) {
      ring.stock({memory.buffer(std::exchange(first, first + Queues::receive_depth)), slot_size,
                  slot_size, region->lkey});
    }
  }

  /// In slot `i`, with bytes that count up from `size`.
  Datagram datagram(std::size_t i, std::size_t size) {
    const MutableBytes head{memory.slot(i) + Datagram::headroom, size};
    std::iota(reinterpret_cast<std::uint8_t*>(head.data()),
              reinterpret_cast<std::uint8_t*>(head.data() + size), size);
    return {head, region->lkey, {}, {}};
  }

  Memory& memory;
  test::Surroundings surroundings{{}};
  verbs::Device device{surroundings.context(),
                       usable_port(surroundings.context().settings, "").port};
  Owned<ibv_mr, ibv_dereg_mr> region = device.pin(memory.bytes);
  Queues queues;
};

/// Writes the headers before a datagram, and gives the whole frame.
inline MutableBytes frame_around(const Datagram& datagram, const End& from = us) {
  Headers headers = Headers::between(from, us);
  headers.udp.length = htobe16(sizeof headers.udp + datagram.size());
  headers.ip.length = htobe16(sizeof headers.ip + sizeof headers.udp + datagram.size());
  const MutableBytes frame{datagram.head.data() - sizeof headers, sizeof headers + datagram.size()};
  std::memcpy(frame.data(), &headers, sizeof headers);
  return frame;
}

/// A chain of requests for the library.
template <class Request>
struct Chain {
  void add(Bytes memory, std::uint32_t key) {
    pieces.at(count) = {reinterpret_cast<std::uintptr_t>(memory.data()),
                        static_cast<std::uint32_t>(memory.size()), key};
    requests[count].sg_list = &pieces[count];
    requests[count].num_sge = 1;
    if (count > 0) requests[count - 1].next = &requests[count];
    ++count;
  }

  std::array<ibv_sge, longest_burst> pieces{};
  std::array<Request, longest_burst> requests{};
  std::size_t count = 0;
  Request* refused = nullptr;
};

inline void add_frames(Chain<ibv_send_wr>& chain, std::span<const Datagram> burst) {
  for (const Datagram& datagram : burst) {
    const Bytes frame = frame_around(datagram);
    const bool small = burst.size() == 1 && frame.size() <= SendRing::largest_inline_frame;
    chain.requests[chain.count].opcode = IBV_WR_SEND;
    chain.requests[chain.count].send_flags = IBV_SEND_IP_CSUM | (small ? IBV_SEND_INLINE : 0);
    chain.add(frame, datagram.key);
  }
}

/// Has the library post `count` buffers, from the `first` on, modulo the depth of the queue.
inline int post_buffers(Bench& bench, std::size_t first, std::size_t count) {
  int result = 0;
  for (std::size_t i = first; i < first + count && result == 0; ++i) {
    Chain<ibv_recv_wr> chain;
    chain.add({bench.memory.buffer(i % Queues::receive_depth), slot_size}, bench.region->lkey);
    result = ibv_post_recv(bench.queues.pair(), chain.requests.data(), &chain.refused);
  }
  return result;
}

}  // namespace tagwire::mlx5
