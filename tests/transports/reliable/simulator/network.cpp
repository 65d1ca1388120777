#include "tests/transports/reliable/simulator/network.hpp"

#include <algorithm>
#include <stdexcept>

#include "transports/reliable/format.hpp"

namespace tagwire::simulator {
namespace {

struct PortRoute final : Route {
  [[nodiscard]] std::string describe() const override { return "port " + std::to_string(to); }
  Rank to = 0;
};

void require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

std::vector<std::byte> read(const Datagram& datagram) {
  std::vector<std::byte> bytes;
  bytes.reserve(datagram.size());
  append(bytes, datagram.head);
  append(bytes, datagram.body);
  return bytes;
}

}  // namespace

class Network::Port final : public Wire {
 public:
  Port(Network& network, const Device& device, std::function<void()> wake)
      : network_(network),
        device_(device),
        number_(static_cast<Rank>(network.sockets_.size())),
        wake_(std::move(wake)) {
    network.sockets_.push_back({device, this});
  }
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() override {
    for (const Posted& posted : posted_) network_.cancel(posted.reading);
    network_.sockets_[number_].port = nullptr;
  }

  [[nodiscard]] std::string_view name() const override { return "simulated"; }
  [[nodiscard]] Limits limits() const override { return device_.limits; }
  [[nodiscard]] int descriptor() const override { return -1; }
  [[nodiscard]] std::vector<std::byte> address() const override {
    const Bytes bytes = bytes_of(number_);
    return {bytes.begin(), bytes.end()};
  }

  std::unique_ptr<Route> resolve(Bytes address) override {
    auto route = std::make_unique<PortRoute>();
    route->to = take<Rank>(address).value();
    route->mtu = std::min(device_.limits.mtu, network_.sockets_.at(route->to).device.limits.mtu);
    route->backlog = device_.receive_queue;
    return route;
  }

  std::size_t send(Route& route, std::span<const Datagram> burst) override {
    const Rank to = static_cast<PortRoute&>(route).to;
    std::size_t taken = 0;
    for (const Datagram& datagram : burst) {
      require(datagram.size() <= route.mtu, "a datagram is larger than the MTU");
      require(datagram.body.empty() || device_.limits.gathers, "a body on a wire without gathers");
      require(device_.read_delay == 0ns || !device_.limits.copies, "a wire that copies reads late");
      if (posted_.size() >= device_.send_queue || network_.chance(network_.conditions.refusal))
        break;
      ++taken;
      if (device_.read_delay == 0ns) {
        network_.carry(number_, to, read(datagram));
      } else {
        posted_.push_back({datagram, read(datagram), to,
                           network_.after(device_.read_delay, [this] { read_oldest(); })});
      }
    }
    return taken;
  }

  // The clock stands still during a call, but a device does not while its driver spins on it.
  std::size_t reap() override {
    if (!posted_.empty() && ++reaps_ == spin) {
      network_.cancel(posted_.front().reading);
      read_oldest();
    }
    return posted_.size();
  }

  std::span<const Arrival> receive() override {
    require(batch_.empty(), "receive() before release()");
    for (const Parcel& parcel : inbox_) {
      if (batch_.size() == device_.limits.burst) break;
      batch_.push_back({parcel.bytes, parcel.congested});
    }
    return batch_;
  }
  void release() override {
    for (; !batch_.empty(); batch_.pop_back()) inbox_.pop_front();
  }
  bool arm() override { return armed_ = true; }

  [[nodiscard]] std::uint32_t moves() const override { return moves_; }
  void move() {
    network_.sockets_[number_].port = nullptr;
    number_ = static_cast<Rank>(network_.sockets_.size());
    network_.sockets_.push_back({device_, this});
    ++moves_;
    wake_();
  }

  void arrive(Parcel parcel) {
    if (inbox_.size() >= device_.receive_queue) return;
    inbox_.push_back(std::move(parcel));
    if (std::exchange(armed_, false)) wake_();
  }

 private:
  static constexpr int spin = 200;

  struct Posted {
    Datagram datagram;
    std::vector<std::byte> as_posted;
    Rank to;
    Agenda::iterator reading;
  };

  void read_oldest() {
    Posted posted = std::move(posted_.front());
    posted_.pop_front();
    reaps_ = 0;
    require(read(posted.datagram) == posted.as_posted, "a buffer changed under the device");
    network_.carry(number_, posted.to, std::move(posted.as_posted));
  }

  Network& network_;
  Device device_;
  Rank number_;
  std::function<void()> wake_;
  std::deque<Posted> posted_;
  std::deque<Parcel> inbox_;
  std::vector<Arrival> batch_;
  std::uint32_t moves_ = 0;
  int reaps_ = 0;
  bool armed_ = false;
};

std::unique_ptr<Wire> Network::plug(const Device& device, std::function<void()> wake) {
  return std::make_unique<Port>(*this, device, std::move(wake));
}

void Network::move(Rank port) { sockets_.at(port).port->move(); }

bool Network::step(Instant end) {
  if (agenda_.empty() || agenda_.begin()->first > end) {
    now_ = end;
    return false;
  }
  const auto event = agenda_.extract(agenda_.begin());
  now_ = event.key();
  event.mapped()();
  return true;
}

void Network::carry(Rank from, Rank to, std::vector<std::byte> bytes) {
  ++datagrams_;
  // Payloads are left out, since offers hold addresses on the heap.
  const auto mix = [&](std::uint64_t word) { trace_ = (trace_ ^ word) * 0x100000001b3; };
  for (const auto word : {now_.time_since_epoch().count(), long{from}, long{to}}) mix(word);
  for (const std::byte byte : Bytes{bytes}.first(sizeof(reliable::PacketHeader))) mix(int(byte));

  if ((drops && drops(from, to, bytes)) || chance(conditions.loss)) return;
  Socket& socket = sockets_[to];
  const Duration queued = std::max<Duration>(socket.link_free - now_, 0ns);
  if (queued > conditions.switch_buffer) return;
  socket.link_free = now_ + queued + Duration{long(double(bytes.size()) / conditions.bytes_per_ns)};
  const std::size_t unit = conditions.padding;
  bytes.resize((bytes.size() + unit - 1) / unit * unit, std::byte{0xa5});

  const auto launch = [&](Parcel parcel) {
    Duration delay = socket.link_free - now_ + conditions.delay + up_to(conditions.jitter);
    if (chance(conditions.straggling)) delay += up_to(100 * conditions.delay);
    after(delay, [this, to, carried = std::move(parcel)]() mutable {
      if (Port* port = sockets_[to].port) port->arrive(std::move(carried));
    });
  };
  const bool congested = queued > conditions.marking_threshold || chance(conditions.marking);
  if (chance(conditions.duplication)) launch({bytes, congested});
  launch({std::move(bytes), congested});
}

}  // namespace tagwire::simulator
