#include "adapter.hpp"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <thread>
#include <utility>

#include "packets.hpp"

namespace model {
namespace {

constexpr std::uint8_t sent = 0, received = 2, send_error = 13, receive_error = 14;
constexpr std::uint8_t too_long = 1, protection = 4, flushed = 5;
constexpr std::size_t shortest_frame = 60;

int packet_socket(std::uint16_t protocol) {
  const int made = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
  sockaddr_ll link{};
  link.sll_family = AF_PACKET;
  link.sll_protocol = htons(protocol);
  link.sll_ifindex = static_cast<int>(if_nametoindex("eth0"));
  require(link.sll_ifindex != 0 && bind(made, reinterpret_cast<sockaddr*>(&link), sizeof link) == 0,
          "cannot attach to eth0");
  const int room = 16 << 20;
  for (const int option : {SO_RCVBUF, SO_RCVBUFFORCE})
    setsockopt(made, SOL_SOCKET, option, &room, sizeof room);
  return made;
}

/// The memory that a data segment names.
std::span<std::uint8_t> memory_of(const Context& context, const std::uint8_t* segment,
                                  bool writes) {
  const std::uint64_t length = field(segment, 4);
  const std::uint64_t start = field(segment + 8, 8);
  const auto found = context.regions.find(field(segment + 4, 4));
  require(length > 0, "a data segment is empty, which means 2 GiB");
  require(found != context.regions.end(), "a data segment has an unknown key");
  const Region& region = found->second;
  require(start >= region.start && start + length <= region.start + region.length,
          "a data segment exceeds its region");
  require(region.writable || !writes, "a receive buffer is not writable");
  return {reinterpret_cast<std::uint8_t*>(start), length};
}

Frame frame_of(const Context& context, const Frame& wqe) {
  const auto zero = [&](std::size_t from, std::size_t to) {
    return std::all_of(&wqe[from], &wqe[to], [](std::uint8_t it) { return it == 0; });
  };
  require(wqe.size() >= 64, "a send WQE is too short");
  require(wqe[0] == 0 && wqe[3] == 0x0a, "a send WQE has a wrong opcode");
  require(zero(8, 11) && (wqe[11] & ~0x08) == 0 && zero(12, 20) && (wqe[20] & ~0xc0) == 0 &&
              zero(21, 28),
          "a send WQE has reserved bits set");
  require(field(&wqe[28], 2) == 18, "a send WQE does not hold 18 bytes of its frame");
  Frame frame{&wqe[30], &wqe[48]};
  std::span<const std::uint8_t> rest;
  if ((wqe[48] & 0x80) != 0) {
    const std::size_t count = field(&wqe[48], 4) & 0x7fffffff;
    require((52 + count + 15) / 16 * 16 == wqe.size(), "a send WQE's size does not fit its data");
    rest = {&wqe[52], count};
  } else {
    require(wqe.size() == 64, "a send WQE's size does not fit its segments");
    rest = memory_of(context, &wqe[48], false);
  }
  std::ranges::copy(rest, std::back_inserter(frame));
  fill_checksums(frame, wqe[20]);
  return frame;
}

}  // namespace

Adapter& Adapter::instance() {
  static auto* const only = new Adapter;
  return *only;
}

// A packet socket sees what every other one sends, so ports on one interface hear each other.
Adapter::Adapter() {
  if (knob("TW_MODEL_STEPPED") != 0) return;
  sending_ = packet_socket(0);
  receiving_ = packet_socket(ETH_P_ALL);
  ifreq request{};
  std::strcpy(request.ifr_name, "eth0");
  require(ioctl(sending_, SIOCGIFMTU, &request) == 0, "eth0 has no MTU");
  longest_frame_ = ETH_HLEN + request.ifr_mtu;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread{[this] { run(); }}.detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// A doorbell raises no event, so the records are watched.
void Adapter::run() {
  for (;;) {
    pollfd link{receiving_, POLLIN, 0};
    const timespec nap{0, 50'000};
    ppoll(&link, 1, &nap, nullptr);
    for (bool busy = true; busy;) {
      const std::lock_guard lock{mutex};
      busy = step();
    }
  }
}

bool Adapter::step() {
  bool busy = false;
  for (auto& [descriptor, context] : contexts) {
    for (auto& [handle, queue] : context.senders) {
      for (int i = 0; i < 16 && consume_send(context, queue); ++i) busy = true;
    }
  }
  static std::array<std::uint8_t, 1 << 16> buffer;
  for (int i = 0; receiving_ >= 0 && i < 256; ++i) {
    const ssize_t size = recv(receiving_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (size < 0) break;
    arrive({buffer.begin(), buffer.begin() + size});
    busy = true;
  }
  for (auto& [descriptor, context] : contexts) {
    for (auto& [handle, queue] : context.completions) raise_event(queue);
  }
  return busy;
}

bool Adapter::consume_send(Context& context, WorkQueue& queue) {
  const std::uint32_t posted = (queue.record(1) - queue.done) & 0xffff;
  require(queue.record(1) <= 0xffff && posted <= queue.size,
          "a send doorbell record is out of range");
  if (posted == 0) return false;
  require(queue.ready, "a send was posted before RTS");
  const auto byte = [&](std::size_t at) {
    return queue.memory[(64 * queue.done + at) & (64 * queue.size - 1)];
  };
  Frame wqe(16 * std::size_t{byte(7)});
  for (std::size_t at = 0; at < wqe.size(); ++at) wqe[at] = byte(at);
  const auto blocks = static_cast<std::uint32_t>((wqe.size() + 63) / 64);
  require(blocks <= posted, "a send WQE runs past the doorbell record");
  const Frame frame = frame_of(context, wqe);
  require(field(&wqe[1], 2) == (queue.done & 0xffff), "a send WQE has a wrong index");
  require(field(&wqe[4], 3) == queue.number, "a send WQE has a wrong queue number");
  require(frame.size() <= longest_frame_, "a frame exceeds the MTU");

  if (queue.broken || one_in(errors_)) {
    complete(context, queue,
             {send_error, std::exchange(queue.broken, true) ? flushed : protection});
  } else {
    transmit(frame);
    if ((wqe[11] & 0x08) != 0) complete(context, queue, {sent});
  }
  queue.done += blocks;
  return true;
}

void Adapter::transmit(const Frame& frame) {
  if (one_in(loss_)) return;
  if (sending_ < 0) return arrive(frame);
  send(sending_, frame.data(), frame.size(), 0);
}

void Adapter::arrive(Frame frame) {
  frame.resize(std::max(frame.size(), shortest_frame));
  for (auto& [descriptor, context] : contexts) {
    for (const auto& [handle, rule] : context.rules) {
      if (!matches(rule, frame)) continue;
      std::uint32_t target = rule.target;
      if (const auto hasher = context.hashers.find(target); hasher != context.hashers.end()) {
        const auto& table = context.tables.at(hasher->second.table);
        target = table[hash_of(hasher->second, frame) % table.size()];
      }
      return deliver(context, context.receivers.at(target), frame);
    }
  }
}

void Adapter::deliver(Context& context, WorkQueue& queue, const Frame& frame) {
  const std::uint32_t posted = (queue.record(0) - queue.done) & 0xffff;
  require(queue.record(0) <= 0xffff && posted <= queue.size,
          "a receive doorbell record is out of range");
  if (!queue.ready || queue.broken) return;
  if (posted == 0 || one_in(starvation_)) {
    if (queue.counted_apart) {
      ++queue.out_of_buffer;
    } else {
      const std::string sysfs = std::getenv("SYSFS_PATH");
      std::ofstream{sysfs + "/class/infiniband/mlx5_0/ports/1/hw_counters/out_of_buffer",
                    std::ios::in | std::ios::out}
          << ++port_out_of_buffer_ << '\n';
    }
    return;
  }
  const auto buffer = memory_of(context, queue.memory + 16 * (queue.done % queue.size), true);
  if (frame.size() <= buffer.size() && !one_in(errors_)) {
    std::ranges::copy(frame, buffer.begin());
    complete(context, queue,
             {received, 0, static_cast<std::uint32_t>(frame.size()), check_checksums(frame)});
    ++queue.done;
    return;
  }
  for (std::uint32_t i = 0; i < posted; ++i, ++queue.done) {
    complete(context, queue,
             {receive_error, std::exchange(queue.broken, true) ? flushed : too_long});
  }
}

void Adapter::complete(Context& context, const WorkQueue& queue, const Outcome& outcome) {
  CompletionQueue& ring = context.completions.at(queue.completions);
  require(((ring.done - ring.record(0)) & 0xffffff) < ring.size, "a completion queue has overrun");
  std::uint8_t* entry = ring.memory + 64 * (ring.done % ring.size);
  std::memset(entry, 0, 63);
  entry[28] = outcome.checks;
  entry[29] = (outcome.checks & 2) != 0 ? 2 << 2 : 0;
  set_field(entry + 33, 3, queue.user_index);
  set_field(entry + 44, 4, outcome.length);
  entry[55] = outcome.syndrome;
  entry[56] = outcome.opcode == sent ? 0x0a : 0;
  set_field(entry + 57, 3, queue.number);
  set_field(entry + 60, 2, queue.done);
  __atomic_store_n(entry + 63, outcome.opcode << 4 | ring.done++ / ring.size % 2, __ATOMIC_RELEASE);
}

// A request counts only if it has the number of events so far, modulo four.
void Adapter::raise_event(CompletionQueue& queue) {
  const std::uint32_t request = queue.record(1);
  if (queue.channel < 0 || request >> 28 != queue.events % 4) return;
  if (((queue.done - request) & 0xffffff) == 0) return;
  ++queue.events;
  require(write(queue.channel, &queue.user_handle, sizeof queue.user_handle) > 0,
          "a channel is closed");
}

}  // namespace model

void mlx5_model_step() {
  model::Adapter& adapter = model::Adapter::instance();
  const std::lock_guard lock{adapter.mutex};
  while (adapter.step()) continue;
}

void mlx5_model_arrive(const void* frame, std::size_t size) {
  model::Adapter& adapter = model::Adapter::instance();
  const std::lock_guard lock{adapter.mutex};
  const auto* start = static_cast<const std::uint8_t*>(frame);
  adapter.arrive({start, start + size});
}
