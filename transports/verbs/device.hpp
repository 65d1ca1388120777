// One port of an RDMA device, opened: what the ud, rc and mlx5 transports share.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lib/transport/registration/cache.hpp"
#include "lib/transport/transport.hpp"
#include "transports/verbs/events.hpp"
#include "transports/verbs/owned.hpp"
#include "transports/verbs/port.hpp"
#include "transports/verbs/timeouts.hpp"

namespace tagwire::verbs {

using Channel = Owned<ibv_comp_channel, ibv_destroy_comp_channel>;

/// Q_Keys with the top bit set are privileged.
inline constexpr std::uint32_t ordinary_keys = 0x7fffffff;
/// What the device puts before each datagram.
inline constexpr std::size_t routing_header_size = sizeof(ibv_grh);

/// Each transport opens its own, and one thread at a time calls it.
class Device {
 public:
  /// Opens the context's port, or else the best that TAGWIRE_DEVICES allows. Throws Error.
  explicit Device(const TransportContext& context);
  /// Opens a port that survey() has not rejected. Throws Error.
  Device(const TransportContext& context, const Port& port);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  [[nodiscard]] const Port& surveyed() const;
  /// Such as "mlx5_0:1".
  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] ibv_context* context() const;
  [[nodiscard]] ibv_pd* domain() const;
  /// The same protection, for queues that the provider need not lock. Null if it always locks.
  [[nodiscard]] ibv_pd* unlocked_domain() const;
  [[nodiscard]] std::uint8_t port() const;
  [[nodiscard]] std::uint16_t partition_index() const;
  [[nodiscard]] const ibv_device_attr& attributes() const;
  [[nodiscard]] const ibv_port_attr& port_attributes() const;
  [[nodiscard]] const PortAddress& address() const;
  /// Whether the port is active and has address(), as of the last take_async_errors().
  [[nodiscard]] bool is_up() const { return up_; }

  /// With the service level, traffic class and GID. Throws Error with the reason if out of reach.
  [[nodiscard]] ibv_ah_attr path_to(const PortAddress& peer) const;
  /// Cached, and valid as long as the device. Ask again after an AsyncError. Throws Error.
  ibv_ah* handle_for(const PortAddress& peer);

  /// Reading it never blocks. Throws Error.
  [[nodiscard]] Channel create_channel() const;
  /// One that any thread may poll. `channel` may be null. Throws Error.
  [[nodiscard]] Owned<ibv_cq, ibv_destroy_cq> create_cq(std::uint32_t size,
                                                        ibv_comp_channel* channel) const;
  /// Creates a queue pair with as much inline room as the device gives, up to what `attributes`
  /// asks for if that is not zero. `attributes` then holds what was given. Throws Error.
  /// Only one thread at a time may send on all such pairs, since they share an unlocked doorbell.
  Owned<ibv_qp, ibv_destroy_qp> create_qp(ibv_qp_init_attr& attributes) const;
  /// Takes a UD queue pair from any state to RTS, with empty queues and this Q_Key. Throws Error.
  void restart_datagrams(ibv_qp* qp, std::uint32_t key) const;
  /// Registers our own buffers, evicting from the cache if need be. Throws Error.
  Owned<ibv_mr, ibv_dereg_mr> pin(MutableBytes memory);
  /// Throws Error for the errno of a call that needs locked memory.
  [[noreturn]] void throw_pinning_error(const char* action) const;
  /// For the application's buffers. A region's keys are its lkey and rkey.
  registration::Cache& registrations();
  /// Whether registrations() can take a GPU's memory. Asks the kernel.
  [[nodiscard]] bool reaches_gpu() const;

  /// Does not wait. Also services the cache.
  std::vector<AsyncError> take_async_errors();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
  bool up_ = true;
};

/// Makes the channel unreadable again; returns whether it was readable.
bool take_cq_events(ibv_comp_channel* channel);

/// Also sets the `fields` of `attributes`. Throws Error.
void move_to(ibv_qp* qp, ibv_qp_state state, ibv_qp_attr& attributes, int fields);

}  // namespace tagwire::verbs
