#include "transports/verbs/ud.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>

#include <algorithm>
#include <map>

#include "lib/base/system.hpp"
#include "transports/reliable/reliable.hpp"
#include "transports/verbs/survey.hpp"
#include "transports/verbs/ud_queue_pair.hpp"

namespace tagwire::verbs::ud {
namespace {

/// Making an address handle on RoCE may wait for a neighbour that does not answer.
constexpr Duration handle_retry_interval = std::chrono::seconds{1};

/// An address is this, then the port's.
struct Preamble {
  std::uint32_t number;
  std::uint32_t key;
};

struct UdRoute final : Route {
  [[nodiscard]] std::string describe() const override {
    const QueuePair& at = **pair;
    const bool troubled = !at.heard && !at.trouble().empty() && !at.broken();
    return fmt::format("queue pair {} at {} (through RDMA port {}{}{})", destination.number,
                       peer.text(), at.device.name(), troubled ? "; " : "",
                       troubled ? at.trouble() : "");
  }

  Destination destination{};
  PortAddress peer;
  std::uint32_t start = 0;  ///< The wire's, in which the destination got its handle.
  const std::unique_ptr<QueuePair>* pair = nullptr;
};

class UdWire final : public Wire {
 public:
  explicit UdWire(const TransportContext& context)
      : context_(context),
        arrivals_(checked(epoll_create1(EPOLL_CLOEXEC), "make an epoll instance")),
        pair_(std::make_unique<QueuePair>(context,
                                          best_of(survey(context.settings, context.device)))),
        mtu_(pair_->device.address().mtu) {
    checked(watch(EPOLL_CTL_ADD), "watch a completion channel");
  }

  [[nodiscard]] std::string_view name() const override { return "ud"; }
  [[nodiscard]] int descriptor() const override { return arrivals_.get(); }
  [[nodiscard]] std::uint32_t moves() const override { return moves_; }

  [[nodiscard]] Limits limits() const override {
    return {.mtu = mtu_bytes(mtu_), .burst = longest_burst, .gathers = true};
  }

  [[nodiscard]] std::vector<std::byte> address() const override {
    std::vector<std::byte> bytes;
    append(bytes, bytes_of(Preamble{pair_->number(), pair_->key()}));
    PortAddress port = pair_->device.address();
    port.mtu = mtu_;
    port.pack(bytes);
    return bytes;
  }

  std::unique_ptr<Route> resolve(Bytes address) override {
    const auto preamble = take<Preamble>(address);
    const PortAddress peer = PortAddress::unpack(address);
    if (!preamble || !address.empty() || preamble->key > ordinary_keys) {
      throw Error(Errc::bad_argument, "its address is malformed");
    }
    if (mtu_bytes(peer.mtu) < least_mtu) {
      throw Error(Errc::unreachable, fmt::format("its RDMA port has an MTU under {}", least_mtu));
    }
    auto route = std::make_unique<UdRoute>();
    route->destination = {nullptr, preamble->number, preamble->key};
    route->peer = peer;
    route->pair = &pair_;
    route->mtu = mtu_bytes(std::min(peer.mtu, mtu_));
    route->backlog = pair_->receives.backlog();
    // A port that is down makes no handle, which says nothing of the peer.
    (void)pair_->device.path_to(peer);
    pair_->take_events();
    if (pair_->running()) fetch_handle(*route);
    return route;
  }

  std::uint32_t register_memory(MutableBytes memory) override {
    const auto key = static_cast<std::uint32_t>(std::ranges::find_if(slabs_, &MutableBytes::empty) -
                                                slabs_.begin());
    if (key == slabs_.size()) slabs_.emplace_back();
    slabs_[key] = memory;
    pair_->sends.set_slab(key, memory);
    return key;
  }

  void deregister_memory(std::uint32_t key) override {
    slabs_[key] = {};
    pair_->sends.set_slab(key, {});
  }

  std::size_t send(Route& any_route, std::span<const Datagram> burst) override {
    auto& route = static_cast<UdRoute&>(any_route);
    std::size_t taken = burst.size();
    pair_->attempt([&] {
      if (!pair_->running()) {
        // Dropped behind a send that is not signalled, they would seem to stay in the device.
        if (pair_->sends.reap() > 0) taken = 0;
      } else if (route.start == start_ || try_handle(route)) {
        taken = pair_->sends.send(route.destination, burst);
      } else {
        pair_->sends.drop(taken);
      }
    });
    return taken;
  }

  std::size_t reap() override {
    std::size_t busy = 0;
    pair_->attempt([&] { busy = pair_->sends.reap(); });
    return busy;
  }

  void forget(Bytes lender) override {
    pair_->sends.forget(lender);
    pair_->attempt([&] { pair_->sends.collect(); });
  }

  std::span<const Arrival> receive() override {
    std::span<const Arrival> arrivals;
    pair_->attempt([&] { arrivals = pair_->receives.receive(); });
    return arrivals;
  }

  void release() override {
    pair_->heard = pair_->running();
    pair_->attempt([&] { pair_->receives.release(); });
  }

  bool arm() override { return pair_->broken() || pair_->receives.arm(); }

  std::string service() override {
    pair_->attempt([&] { pair_->sends.collect(); });
    pair_->take_events();
    if (former_) review_move();
    if (!pair_->running()) recover();
    if (!pair_->broken()) return {};
    watch(EPOLL_CTL_DEL);  // That of a removed device is always readable.
    return pair_->trouble();
  }

 private:
  int watch(int operation) {
    epoll_event readable{.events = EPOLLIN, .data = {}};
    return epoll_ctl(arrivals_.get(), operation, pair_->receives.descriptor(), &readable);
  }

  void fetch_handle(UdRoute& route) {
    route.destination.handle = pair_->device.handle_for(route.peer);
    route.start = start_;
  }

  bool try_handle(UdRoute& route) {
    if (precise_now() < handle_retries_[route.peer]) return false;
    try {
      fetch_handle(route);
      handle_retries_.erase(route.peer);
      return true;
    } catch (const Error&) {
      handle_retries_[route.peer] = precise_now() + handle_retry_interval;
      return false;
    }
  }

  // The other half of the timeout is for telling the peers.
  void recover() {
    if (pair_->restart()) {
      context_.counters.add(Count::link_recoveries);
      return start_afresh();
    }
    const Duration timeout = context_.settings.peer_timeout;
    const Instant now = precise_now();
    if (!pair_->broken() && now < pair_->stopped_at() + timeout / 2) return;
    pair_->halt(pair_->trouble());  // A dead port may never finish its sends.
    if (now >= next_search_ && !move()) next_search_ = now + timeout / 16;
    if (pair_->broken() && former_) change_to(std::move(former_));
  }

  /// The other ports that peers may take us for, first those on the same network.
  [[nodiscard]] std::vector<Port> other_ports() const {
    const Port& own = pair_->device.surveyed();
    std::vector<Port> ports = survey(context_.settings);
    std::erase_if(ports, [&](const Port& it) {
      return !it.rejection.empty() || it.name == own.name || it.address.mtu < mtu_ ||
             it.address.gid_type != own.address.gid_type ||
             is_ipv4(it.address.gid) != is_ipv4(own.address.gid) ||
             partition_of(it.address.partition) != partition_of(own.address.partition) ||
             (pair_->broken() && it.device == own.device);
    });
    std::stable_partition(ports.begin(), ports.end(), [&](const Port& it) {
      return it.info().merit.networks == own.info().merit.networks;
    });
    return ports;
  }

  bool move() {
    for (const Port& port : other_ports()) {
      std::unique_ptr<QueuePair> next;
      try {
        next = std::make_unique<QueuePair>(context_, port);
      } catch (const Error&) {
        continue;
      }
      warn(fmt::format("warning: rank {} moves ud to RDMA port {}: {}", context_.identity.rank,
                       port.name, pair_->trouble()));
      context_.counters.add(Count::failovers);
      std::unique_ptr<QueuePair> left = change_to(std::move(next));
      if (!former_ && !left->broken()) former_ = std::move(left);
      return true;
    }
    return false;
  }

  // The new port may be on a fabric of its own. So until a peer answers there, the way back is
  // open.
  void review_move() {
    former_->take_events();
    if (pair_->heard || former_->broken()) return former_.reset();
    if (former_->device.is_up()) change_to(std::move(former_));
  }

  /// Returns the queue pair that it leaves.
  std::unique_ptr<QueuePair> change_to(std::unique_ptr<QueuePair> next) {
    pair_->halt(pair_->trouble());
    pair_->sends.forget({});
    watch(EPOLL_CTL_DEL);
    for (std::uint32_t key = 0; key < slabs_.size(); ++key) {
      pair_->sends.set_slab(key, {});
      next->sends.set_slab(key, slabs_[key]);
    }
    std::swap(pair_, next);
    watch(EPOLL_CTL_ADD);
    ++moves_;
    start_afresh();
    return next;
  }

  // Another thread may already sleep on descriptor().
  void start_afresh() {
    ++start_;
    handle_retries_.clear();
    pair_->receives.arm();
  }

  TransportContext context_;
  Fd arrivals_;  ///< An epoll instance, so that it stays the same across a move.
  std::unique_ptr<QueuePair> pair_;
  std::unique_ptr<QueuePair> former_;
  ibv_mtu mtu_;                      ///< The first port's.
  std::vector<MutableBytes> slabs_;  ///< By key. Empty once deregistered.
  std::uint32_t start_ = 1;          ///< Counts the times that all handles became void.
  std::uint32_t moves_ = 0;
  Instant next_search_{};
  std::map<PortAddress, Instant> handle_retries_;
};

}  // namespace
}  // namespace tagwire::verbs::ud

std::unique_ptr<tagwire::Wire> tagwire::make_ud_wire(const TransportContext& context) {
  return std::make_unique<verbs::ud::UdWire>(context);
}

extern "C" [[gnu::visibility("default")]] tagwire::Transport* tagwire_open_ud(
    const tagwire::TransportContext& context) {
  return tagwire::ReliableTransport::with_thread(context, tagwire::make_ud_wire(context)).release();
}
