// One port of an RDMA device, opened: what the ud, rc and mlx5 transports share.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "transports/registration/cache.hpp"
#include "transports/transport.hpp"

namespace tagwire::verbs {

template <auto destroy>
struct Destroy {
  void operator()(auto* object) const { destroy(object); }
};
/// For example, Owned<ibv_qp, ibv_destroy_qp>.
template <class Object, auto destroy>
using Owned = std::unique_ptr<Object, Destroy<destroy>>;

/// Where a port is on its fabric.
struct PortAddress {
  /// Takes one off the front of `bytes`. Throws Error.
  static PortAddress unpack(Bytes& bytes);
  void pack(std::vector<std::byte>& bytes) const;
  [[nodiscard]] std::string text() const;

  std::array<std::uint8_t, 16> gid{};
  std::uint16_t lid = 0;  ///< Zero on RoCE.
  std::uint16_t partition = 0;
  ibv_mtu mtu{};
  ibv_gid_type gid_type{};
};

/// An asynchronous event that breaks connections.
struct Mishap {
  const ibv_qp* qp;  ///< Null if it hits all of the port's.
  std::string reason;
};

/// Each transport opens its own, and one thread at a time calls it.
class Device {
 public:
  /// Opens the best active port that TAGWIRE_DEVICES allows. Throws Error with the reason.
  explicit Device(const TransportContext& context);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  /// Such as "mlx5_0:1".
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] ibv_context* context() const;
  [[nodiscard]] ibv_pd* domain() const;
  [[nodiscard]] std::uint8_t port() const;
  [[nodiscard]] std::uint16_t partition_index() const;
  [[nodiscard]] const ibv_device_attr& attributes() const;
  [[nodiscard]] const ibv_port_attr& port_attributes() const;
  [[nodiscard]] const PortAddress& address() const;

  /// With the service level, traffic class and GID. Throws Error with the reason if out of reach.
  [[nodiscard]] ibv_ah_attr path_to(const PortAddress& peer) const;
  /// Cached, and valid as long as the device. Throws Error.
  ibv_ah* handle_for(const PortAddress& peer);

  /// Creates a queue pair with as much inline room as the device gives, which `attributes` then
  /// holds. Throws Error.
  Owned<ibv_qp, ibv_destroy_qp> create_qp(ibv_qp_init_attr& attributes) const;
  /// Registers our own buffers, evicting from the cache if need be. Throws Error.
  Owned<ibv_mr, ibv_dereg_mr> pin(MutableBytes memory);
  /// For the application's buffers. A region's keys are its lkey and rkey.
  registration::Cache& registrations();

  /// Does not wait. Also services the cache.
  std::vector<Mishap> take_mishaps();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

/// The codes of ibv_qp_attr's `timeout` and `min_rnr_timer` that wait at least this long.
std::uint8_t encode_ack_timeout(Duration time);
std::uint8_t encode_rnr_timer(Duration time);

}  // namespace tagwire::verbs
