#include "transports/verbs/ud.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/system.hpp"
#include "transports/reliable/reliable.hpp"
#include "transports/verbs/ud_queues.hpp"

namespace tagwire::verbs::ud {
namespace {

/// Q_Keys with the top bit set are privileged.
constexpr std::uint32_t ordinary_keys = 0x7fffffff;

/// An address is this, then the port's.
struct Preamble {
  std::uint32_t number;
  std::uint32_t key;  ///< Random, so the device drops what is for an earlier owner of the number.
};

struct UdRoute final : Route {
  [[nodiscard]] std::string describe() const override {
    return fmt::format("queue pair {} at {} (through RDMA port {})", destination.number,
                       peer.text(), device->name());
  }

  Destination destination{};
  PortAddress peer;
  const Device* device = nullptr;
};

class UdWire final : public Wire {
 public:
  explicit UdWire(const TransportContext& context)
      : device_(context), sends_(device_, context.counters), receives_(device_) {
    ibv_qp_init_attr attributes{};
    attributes.qp_type = IBV_QPT_UD;
    sends_.ask(attributes);
    receives_.ask(attributes);
    qp_ = device_.create_qp(attributes);
    self_ = {qp_->qp_num, static_cast<std::uint32_t>(random_word()) & ordinary_keys};
    move_to(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    sends_.start(qp_.get(), attributes.cap);
    receives_.start(qp_.get());
    move_to(IBV_QPS_RTR, 0);
    move_to(IBV_QPS_RTS, IBV_QP_SQ_PSN);
  }

  [[nodiscard]] std::string_view name() const override { return "ud"; }
  [[nodiscard]] int descriptor() const override { return receives_.descriptor(); }

  [[nodiscard]] Limits limits() const override {
    return {.mtu = mtu_bytes(device_.address().mtu), .burst = longest_burst, .gathers = true};
  }

  [[nodiscard]] std::vector<std::byte> address() const override {
    std::vector<std::byte> bytes;
    append(bytes, bytes_of(self_));
    device_.address().pack(bytes);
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
    route->destination = {device_.handle_for(peer), preamble->number, preamble->key};
    route->peer = peer;
    route->device = &device_;
    route->mtu = mtu_bytes(std::min(peer.mtu, device_.address().mtu));
    route->backlog = receives_.backlog();
    return route;
  }

  std::uint32_t register_memory(MutableBytes memory) override {
    return sends_.register_memory(memory);
  }
  void delist(std::uint32_t key) override { sends_.delist(key); }

  std::size_t send(Route& route, std::span<const Datagram> burst) override {
    std::size_t taken = burst.size();
    attempt([&] { taken = sends_.send(static_cast<UdRoute&>(route).destination, burst); });
    return taken;
  }

  std::size_t reap() override {
    std::size_t busy = 0;
    attempt([&] { busy = sends_.reap(); });
    return busy;
  }

  void forget(Bytes lender) override {
    sends_.forget(lender);
    attempt([&] { sends_.collect(); });
  }

  std::span<const Arrival> receive() override {
    std::span<const Arrival> arrivals;
    attempt([&] { arrivals = receives_.receive(); });
    return arrivals;
  }

  void release() override {
    attempt([&] { receives_.release(); });
  }

  bool arm() override { return receives_.arm(); }

  std::string service() override {
    // An event explains more than the failed completions that it causes.
    for (AsyncError& async_error : device_.take_async_errors())
      give_up(std::move(async_error.reason));
    attempt([&] { sends_.collect(); });
    return trouble_;
  }

 private:
  void move_to(ibv_qp_state state, int mask) {
    ibv_qp_attr attributes{};
    attributes.pkey_index = device_.partition_index();
    attributes.port_num = device_.port();
    attributes.qkey = self_.key;
    verbs::move_to(qp_.get(), state, attributes, mask);
  }

  /// Does nothing once the queue pair has failed.
  void attempt(const auto& action) {
    try {
      if (qp_) action();
    } catch (const Error& error) {
      give_up(error.what());
    }
  }

  /// Without its queue pair the device reads no buffer any more.
  void give_up(std::string reason) {
    trouble_ = std::move(reason);
    qp_.reset();
    sends_.stop();
  }

  Device device_;
  SendQueue sends_;
  ReceiveQueue receives_;
  Owned<ibv_qp, ibv_destroy_qp> qp_;
  Preamble self_{};
  std::string trouble_;
};

}  // namespace
}  // namespace tagwire::verbs::ud

std::unique_ptr<tagwire::Wire> tagwire::make_ud_wire(const TransportContext& context) {
  return std::make_unique<verbs::ud::UdWire>(context);
}

extern "C" [[gnu::visibility("default")]] tagwire::Transport* tagwire_open_ud(
    const tagwire::TransportContext& context) {
  return tagwire::ReliableTransport::attended(context, tagwire::make_ud_wire(context)).release();
}
