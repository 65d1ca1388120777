// A network on a virtual clock. All that happens in it follows from its seed.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "lib/base/clock.hpp"
#include "lib/transport/wire.hpp"
#include "tagwire/types.hpp"

namespace tagwire::simulator {

using namespace std::chrono_literals;

/// These may change at any time.
struct Conditions {
  double loss = 0;
  double duplication = 0;
  double straggling = 0;  ///< The chance of taking up to a hundred times the delay.
  double marking = 0;     ///< The chance of an ECN mark.
  double refusal = 0;     ///< The chance that a send queue is full, whatever it holds.
  Duration delay = 5us;
  Duration jitter{};                ///< Reorders.
  double bytes_per_ns = 10;         ///< Of the link into each port.
  Duration switch_buffer = 10ms;    ///< A packet that would queue for longer is dropped,
  Duration marking_threshold = 1h;  ///< and for longer than this, marked.
  std::size_t padding = 1;          ///< Sizes are rounded up to a multiple of this.
};

struct Device {
  Wire::Limits limits{.mtu = 1472, .burst = 32, .gathers = true, .copies = true};
  std::size_t send_queue = 1024;
  std::size_t receive_queue = 1024;
  Duration read_delay{};   ///< From Wire::send() until the bytes are read.
  bool has_spare = false;  ///< Its rank opens a second wire, which only stands by. It has port + 1.
};

class Network {
 public:
  using Agenda = std::multimap<Instant, std::function<void()>>;

  explicit Network(std::uint64_t seed) : random_(seed) {}

  [[nodiscard]] Instant now() const { return now_; }
  Agenda::iterator after(Duration delay, std::function<void()> event) {
    return agenda_.emplace(now_ + delay, std::move(event));
  }
  void cancel(Agenda::iterator event) { agenda_.erase(event); }
  /// Runs the next event, or if there is none until `end`, moves the clock there and returns false.
  bool step(Instant end);

  /// Both ends are included.
  std::size_t between(std::size_t least, std::size_t most) {
    return least + random_() % (most - least + 1);
  }
  Duration up_to(Duration most) { return Duration{between(0, most.count())}; }
  bool chance(double share) { return share > 0 && double(random_() >> 11) * 0x1p-53 < share; }

  /// Ports are numbered in the order plugged. `wake` answers Wire::arm(), once for each.
  std::unique_ptr<Wire> plug(const Device& device, std::function<void()> wake);

  /// The wire at `port` takes the next free number, and what goes to the old one is lost.
  void move(Rank port);

  /// A hash of when each packet was sent, between whom, and with what header.
  [[nodiscard]] std::uint64_t trace() const { return trace_; }
  [[nodiscard]] std::uint64_t datagrams() const { return datagrams_; }

  Conditions conditions;
  /// Sees each datagram first, and may lose it.
  std::function<bool(Rank from, Rank to, Bytes datagram)> drops;

 private:
  class Port;
  struct Parcel {
    std::vector<std::byte> bytes;
    bool congested;
  };

  void carry(Rank from, Rank to, std::vector<std::byte> bytes);

  struct Socket {
    Device device;
    Port* port;  ///< Null once unplugged.
    Instant link_free{};
  };

  std::mt19937_64 random_;
  Instant now_{1h};
  Agenda agenda_;
  std::vector<Socket> sockets_;
  std::uint64_t trace_ = 0;
  std::uint64_t datagrams_ = 0;
};

}  // namespace tagwire::simulator
