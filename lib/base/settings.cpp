#include "lib/base/settings.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <stdexcept>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "lib/base/system.hpp"
#include "tagwire/types.hpp"

namespace tagwire {
namespace {

using namespace std::string_view_literals;
using Text = std::string_view;

constexpr std::size_t mebi = std::size_t{1} << 20;
constexpr Text prefix = "TAGWIRE_";
constexpr std::array tool_variables{
    "TAGWIRE_RANK"sv,    "TAGWIRE_SIZE"sv,       "TAGWIRE_LAUNCHER"sv,
    "TAGWIRE_PROGRAM"sv, "TAGWIRE_CC"sv,         "TAGWIRE_CXX"sv,
    "TAGWIRE_FC"sv,      "TAGWIRE_LOCAL_RANK"sv, "TAGWIRE_LOCAL_SIZE"sv};

void parse_transports(Settings& settings, Text value) {
  static constexpr std::array names{"self"sv, "shm"sv, "rc"sv, "ud"sv, "mlx5"sv, "ofi"sv, "udp"sv};
  settings.transports.clear();
  if (value == "auto") return;
  for (const std::string& item : parse_list(value)) {
    settings.transports.emplace_back(names.at(parse_choice(item, names)));
  }
}

void parse_ports(Settings& settings, Text value) {
  settings.udp_ports = {};
  if (value == "auto") return;
  const std::size_t dash = value.find_first_of("-:");
  const auto first = whole_number<std::uint16_t>(trimmed(value.substr(0, dash)));
  const auto last =
      dash == Text::npos ? first : whole_number<std::uint16_t>(trimmed(value.substr(dash + 1)));
  if (!first || !last || *first == 0 || *first > *last) {
    throw std::invalid_argument("auto, a port from 1 to 65535, or a range such as 7000-7099");
  }
  settings.udp_ports = {*first, *last};
}

void parse_gid_index(Settings& settings, Text value) {
  settings.verbs_gid_index = whole_number<std::uint8_t>(value);
  if (!settings.verbs_gid_index && value != "auto") {
    throw std::invalid_argument("auto, or a number from 0 to 255");
  }
}

void parse_partition(Settings& settings, Text value) {
  settings.verbs_partition.reset();
  if (value == "auto") return;
  const bool hexadecimal = value.starts_with("0x") || value.starts_with("0X");
  const auto key = hexadecimal ? whole_number<std::uint16_t>(value.substr(2), 16)
                               : whole_number<std::uint16_t>(value);
  if (!key || (*key & 0x7fff) == 0) {
    throw std::invalid_argument("auto, or a partition key such as 0x8001");
  }
  settings.verbs_partition = key;
}

template <auto field, std::uint8_t most>
void octet(Settings& settings, Text value) {
  settings.*field = static_cast<std::uint8_t>(parse_size(value, 0, most));
}

template <auto field, std::size_t least, std::size_t most>
void size(Settings& settings, Text value) {
  settings.*field = parse_size(value, least, most);
}

template <auto field, auto parse>
void or_auto(Settings& settings, Text value) {
  (settings.*field).reset();
  if (value != "auto") parse(settings, value);
}

template <auto field, std::size_t least, std::size_t most>
void size_or_auto(Settings& settings, Text value) {
  or_auto<field, size<field, least, most>>(settings, value);
}

template <auto field>
void flag(Settings& settings, Text value) {
  static constexpr std::array names{"0"sv,  "1"sv,   "off"sv,   "on"sv,
                                    "no"sv, "yes"sv, "false"sv, "true"sv};
  settings.*field = parse_choice(value, names) % 2 == 1;
}

template <auto field>
void seconds(Settings& settings, Text value) {
  settings.*field = parse_seconds(value);
}

constexpr std::array table{
    Setting{"TAGWIRE_TRANSPORTS", "auto", "The transports that may be used, best first.",
            parse_transports},
    Setting{"TAGWIRE_RENDEZVOUS", "auto", "How large messages are fetched: auto, read or tid.",
            [](Settings& settings, Text value) {
              static constexpr std::array names{"auto"sv, "read"sv, "tid"sv};
              settings.rendezvous = static_cast<Rendezvous>(parse_choice(value, names));
            }},
    Setting{"TAGWIRE_EAGER_LIMIT", "auto", "The largest message sent before it is matched.",
            size_or_auto<&Settings::eager_limit, 0, 16 * mebi>},
    Setting{"TAGWIRE_INJECT_LIMIT", "auto", "The largest message sent without a request.",
            size_or_auto<&Settings::inject_limit, 0, 16 * mebi>},
    Setting{"TAGWIRE_QUEUES", "auto", "How many queues a rank with several threads has.",
            size_or_auto<&Settings::queues, 1, max_queues>},
    Setting{"TAGWIRE_STATS", "0", "1 prints each queue's counters when it closes.",
            flag<&Settings::stats>},
    Setting{"TAGWIRE_EXPLAIN", "0", "1 prints each queue's transports and its way to each peer.",
            flag<&Settings::explain>},
    Setting{"TAGWIRE_UNEXPECTED_BUDGET", "64M",
            "Memory for payload that arrives before its receive is posted.",
            size<&Settings::unexpected_budget, 0, mebi * mebi>},
    Setting{"TAGWIRE_MAX_UNEXPECTED", "8M", "The most messages that may await a receive.",
            size<&Settings::max_unexpected, 1, 1024 * mebi>},
    Setting{"TAGWIRE_TID_WINDOW", "1M", "The size of a TID session's window.",
            size<&Settings::tid_window, 1024, 4 * mebi>},
    Setting{"TAGWIRE_TID_SLOTS", "64", "The most windows granted at once.",
            size<&Settings::tid_slots, 1, 4096>},
    Setting{"TAGWIRE_SHM_RINGS", "16", "How many busy senders on the node get a ring of their own.",
            size<&Settings::shm_rings, 0, 64>},
    Setting{"TAGWIRE_CONNECT_TIMEOUT", "30", "Seconds to wait for a peer's first answer.",
            seconds<&Settings::connect_timeout>},
    Setting{"TAGWIRE_PEER_TIMEOUT", "60", "Seconds of silence after which a peer is dead.",
            seconds<&Settings::peer_timeout>},
    Setting{"TAGWIRE_PORT_TIMEOUT", "120", "Seconds that MPI_Comm_connect waits for an accept.",
            seconds<&Settings::port_timeout>},
    Setting{"TAGWIRE_NAME_DIRECTORY", "auto", "Where MPI_Publish_name keeps its names.",
            [](Settings& settings, Text value) {
              settings.name_directory = value != "auto" ? value : "";
            }},
    Setting{"TAGWIRE_UNIVERSE_SIZE", "auto", "The value of MPI_UNIVERSE_SIZE.",
            size_or_auto<&Settings::universe_size, 1, std::numeric_limits<Rank>::max()>},
    Setting{"TAGWIRE_DEVICES", "auto", "The network interfaces and RDMA devices that may be used.",
            [](Settings& settings, Text value) {
              settings.devices.clear();
              if (value != "auto") settings.devices = parse_list(value);
            }},
    Setting{"TAGWIRE_RAILS", "auto", "The most devices over which a transport spreads a transfer.",
            size_or_auto<&Settings::rails, 1, 16>},
    Setting{"TAGWIRE_UDP_PORTS", "auto", "The range of UDP ports to listen on.", parse_ports},
    Setting{"TAGWIRE_UDP_OFFLOAD", "auto", "Whether UDP uses GSO and GRO: auto or off.",
            [](Settings& settings, Text value) {
              static constexpr std::array names{"auto"sv, "off"sv};
              settings.udp_offload = parse_choice(value, names) == 0;
            }},
    Setting{"TAGWIRE_UDP_BUFFER", "8M", "The socket buffers to ask the kernel for.",
            size<&Settings::udp_buffer, 64 << 10, 1024 * mebi>},
    Setting{"TAGWIRE_VERBS_GID_INDEX", "auto", "Which of an RDMA port's GIDs to use.",
            parse_gid_index},
    Setting{"TAGWIRE_VERBS_PARTITION", "auto", "The partition key.", parse_partition},
    Setting{"TAGWIRE_VERBS_SERVICE_LEVEL", "0", "The service level of RDMA packets.",
            octet<&Settings::verbs_service_level, 15>},
    Setting{"TAGWIRE_VERBS_TRAFFIC_CLASS", "auto", "The traffic class of RDMA packets.",
            or_auto<&Settings::verbs_traffic_class, octet<&Settings::verbs_traffic_class, 255>>},
    Setting{"TAGWIRE_VERBS_RELAXED_ORDERING", "auto",
            "Whether PCIe may reorder a message's payload.",
            or_auto<&Settings::verbs_relaxed_ordering, flag<&Settings::verbs_relaxed_ordering>>},
    Setting{"TAGWIRE_REGISTRATION_CACHE", "auto",
            "How many idle bytes stay registered with a device.",
            size_or_auto<&Settings::registration_cache, 0, mebi * mebi>},
    Setting{"TAGWIRE_VERBS_ACK_TIMEOUT", "1", "Seconds after which a device repeats an RC packet.",
            seconds<&Settings::verbs_ack_timeout>},
    Setting{"TAGWIRE_VERBS_RNR_TIMEOUT", "0.001",
            "Seconds that a device waits for an RC receiver that was not ready.",
            seconds<&Settings::verbs_rnr_timeout>},
    Setting{"TAGWIRE_RC_PEERS", "256", "How many peers get an RC queue pair.",
            size<&Settings::rc_peers, 0, mebi>},
    Setting{"TAGWIRE_MLX5_QUEUES", "1", "Over how many receive queues mlx5 spreads its peers.",
            [](Settings& settings, Text value) {
              static constexpr std::array names{"1"sv, "2"sv, "4"sv, "8"sv, "16"sv};
              settings.mlx5_queues = std::size_t{1} << parse_choice(value, names);
            }},
    Setting{"TAGWIRE_MLX5_GRE", "0", "1 lets mlx5 also take datagrams that arrive inside GRE.",
            flag<&Settings::mlx5_gre>},
    Setting{"TAGWIRE_OFI_ENDPOINT", "auto", "The kind of libfabric endpoint: auto, msg or rdm.",
            [](Settings& settings, Text value) {
              static constexpr std::array names{"auto"sv, "msg"sv, "rdm"sv};
              settings.ofi_endpoint = static_cast<OfiEndpoint>(parse_choice(value, names));
            }},
    Setting{"TAGWIRE_OFI_CONNECT_TIMEOUT", "5", "Seconds to wait for a msg endpoint to connect.",
            seconds<&Settings::ofi_connect_timeout>},
    Setting{"TAGWIRE_GPU", "1", "0 takes every buffer for the host's, and loads no GPU driver.",
            flag<&Settings::gpu>},
    Setting{"TAGWIRE_GPU_BUFFERS", "32",
            "How many windows a queue may pin for staging, in each direction.",
            size<&Settings::gpu_buffers, 1, 4096>},
    Setting{"TAGWIRE_GPU_IPC", "1", "0 stages GPU buffers even within a node.",
            flag<&Settings::gpu_ipc>},
    Setting{"TAGWIRE_GPU_RDMA", "1", "0 never registers GPU memory with an adapter.",
            flag<&Settings::gpu_rdma>},
};

Text name_of(Text variable) { return variable.substr(0, variable.find('=')); }

void warn_of_unknown(std::span<const Text> variables) {
  std::vector<Text> known(tool_variables.begin(), tool_variables.end());
  for (const Setting& setting : table) known.push_back(setting.name);
  for (const Text variable : variables) {
    const Text name = name_of(variable);
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    warn(fmt::format("warning: {} is not a setting and is ignored; did you mean {}?", name,
                     nearest(name, known)));
  }
}

}  // namespace

std::span<const Setting> all_settings() { return table; }

Settings Settings::from(std::span<const Text> variables) {
  Settings settings;
  for (const Setting& setting : table) {
    Text value;
    for (const Text variable : variables) {
      if (name_of(variable) != setting.name || variable == setting.name) continue;
      value = trimmed(variable.substr(setting.name.size() + 1));
    }
    try {
      setting.parse(settings, value.empty() ? setting.default_value : value);
    } catch (const std::invalid_argument& expected) {
      throw Error(Errc::bad_setting,
                  fmt::format("{}={}: expected {}", setting.name, value, expected.what()));
    }
  }
  return settings;
}

Settings Settings::from_environment() {
  std::vector<Text> variables;
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (Text{*variable}.starts_with(prefix)) variables.emplace_back(*variable);
  }
  static std::once_flag warned;
  std::call_once(warned, warn_of_unknown, variables);
  return from(variables);
}

}  // namespace tagwire
