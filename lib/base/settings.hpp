// The TAGWIRE_ variables. settings.cpp holds their defaults and meanings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/clock.hpp"

namespace tagwire {

enum class Rendezvous : std::uint8_t { automatic, read, tid };
enum class OfiEndpoint : std::uint8_t { automatic, msg, rdm };

/// Both ends are included. Port 0 leaves the choice to the kernel.
struct PortRange {
  std::uint16_t first;
  std::uint16_t last;
};

struct Settings {
  /// The defaults, overridden by `variables` ("NAME=value"). Throws Error with Errc::bad_setting.
  static Settings from(std::span<const std::string_view> variables = {});
  /// The same for this process's environment; also warns, once, of unknown TAGWIRE_ names.
  static Settings from_environment();

  std::vector<std::string> transports;  ///< Empty leaves the choice to the library.
  Rendezvous rendezvous{};
  std::optional<std::size_t> eager_limit;   ///< Unset leaves it to the transport.
  std::optional<std::size_t> inject_limit;  ///< Likewise.
  std::optional<std::size_t> queues;
  bool stats{};
  bool explain{};
  std::size_t unexpected_budget{};
  std::size_t max_unexpected{};
  std::size_t tid_window{};
  std::size_t tid_slots{};
  std::size_t shm_rings{};
  Duration connect_timeout{};
  Duration peer_timeout{};
  Duration port_timeout{};
  std::string name_directory;                ///< Empty leaves the choice to the library.
  std::optional<std::size_t> universe_size;  ///< Unset leaves it to the launcher.
  std::vector<std::string> devices;          ///< Empty leaves the choice to each transport.
  std::optional<std::size_t> rails;
  PortRange udp_ports{};
  bool udp_offload{};
  std::size_t udp_buffer{};
  std::optional<std::uint8_t> verbs_gid_index;
  std::optional<std::uint16_t> verbs_partition;
  std::uint8_t verbs_service_level{};
  std::optional<std::uint8_t> verbs_traffic_class;  ///< Unset leaves it to the port.
  std::optional<bool> verbs_relaxed_ordering;
  std::optional<std::size_t> registration_cache;  ///< In bytes.
  Duration verbs_ack_timeout{};
  Duration verbs_rnr_timeout{};
  std::size_t rc_peers{};
  std::size_t mlx5_queues{};
  bool mlx5_gre{};
  OfiEndpoint ofi_endpoint{};
  Duration ofi_connect_timeout{};
  bool gpu{};
  std::size_t gpu_buffers{};
  bool gpu_ipc{};
  bool gpu_rdma{};
};

struct Setting {
  std::string_view name;
  std::string_view default_value;
  std::string_view meaning;
  /// Throws std::invalid_argument that says what was expected.
  void (*parse)(Settings& settings, std::string_view value);
};

std::span<const Setting> all_settings();

}  // namespace tagwire
