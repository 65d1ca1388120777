#include "transports/verbs/survey.hpp"

#include <endian.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <pthread.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "lib/base/number.hpp"
#include "lib/base/system.hpp"

namespace tagwire::verbs {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& file) {
  std::string line;
  std::ifstream stream{file};
  std::getline(stream, line);
  return line;
}

std::uint16_t hexadecimal(const fs::path& file) {
  return static_cast<std::uint16_t>(std::strtoul(first_line(file).c_str(), nullptr, 16));
}

void read_place(const fs::path& parent, PortFacts& facts) {
  facts.pci_id = {hexadecimal(parent / "vendor"), hexadecimal(parent / "device")};
  if (facts.pci_id.vendor == 0) return;
  std::error_code ignored;
  facts.pci_address = fs::canonical(parent, ignored).filename();
}

/// The port's network interface. Those of IPoIB's partitions have longer names.
std::string interface_of(const fs::path& parent, std::uint8_t port) {
  std::string shortest;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator{parent / "net", ignored}) {
    if (whole_number<int>(first_line(entry.path() / "dev_port")) != port - 1) continue;
    std::string name = entry.path().filename();
    if (shortest.empty() || name.size() < shortest.size()) shortest = std::move(name);
  }
  return shortest;
}

std::optional<GidEntry> gid_at(ibv_context* context, std::uint8_t port, std::uint32_t index) {
  ibv_gid_entry raw{};
  if (ibv_query_gid_ex(context, port, index, &raw, 0) != 0) return std::nullopt;
  GidEntry entry{{}, index, static_cast<ibv_gid_type>(raw.gid_type), {}};
  std::ranges::copy(raw.gid.raw, entry.gid.begin());
  std::array<char, IF_NAMESIZE> name{};
  if (raw.ndev_ifindex != 0 && if_indextoname(raw.ndev_ifindex, name.data()) != nullptr) {
    entry.interface = name.data();
  }
  return entry;
}

std::uint16_t partition_at(ibv_context* context, std::uint8_t port, std::uint16_t index) {
  __be16 key = 0;
  return ibv_query_pkey(context, port, index, &key) == 0 ? be16toh(key) : 0;
}

void query_port(ibv_context* context, PortFacts& facts) {
  if (const int error = ibv_query_port(context, facts.number, &facts.attributes)) {
    facts.trouble = "cannot be queried: " + error_text(error);
    return;
  }
  if (facts.attributes.state != IBV_PORT_ACTIVE) return;
  for (int index = 0; index < facts.attributes.gid_tbl_len; ++index) {
    auto entry = gid_at(context, facts.number, static_cast<std::uint32_t>(index));
    if (entry) facts.gids.push_back(std::move(*entry));
  }
  for (std::uint16_t index = 0; index < facts.attributes.pkey_tbl_len; ++index) {
    facts.partitions.push_back(partition_at(context, facts.number, index));
  }
}

/// An IPv4 address takes the form that it has as a GID, and so does its mask.
Gid as_gid(const sockaddr* address) {
  Gid gid{};
  if (address->sa_family == AF_INET6) {
    std::memcpy(gid.data(), &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr, gid.size());
  } else {
    gid[10] = gid[11] = 0xff;
    std::memcpy(&gid[12], &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
  }
  return gid;
}

/// On RoCE that of the GID itself, and on InfiniBand the first that IPoIB has.
std::string subnet_of(const GidEntry& entry, const ifaddrs* addresses) {
  for (const ifaddrs* it = addresses; it != nullptr; it = it->ifa_next) {
    if (it->ifa_addr == nullptr || it->ifa_netmask == nullptr) continue;
    if (it->ifa_addr->sa_family != AF_INET && it->ifa_addr->sa_family != AF_INET6) continue;
    Gid ip = as_gid(it->ifa_addr);
    const bool fits = entry.type == IBV_GID_TYPE_IB
                          ? entry.interface == it->ifa_name && !is_link_local(ip)
                          : entry.gid == ip;
    if (!fits) continue;
    std::ranges::transform(ip, as_gid(it->ifa_netmask), ip.begin(), std::bit_and<std::uint8_t>{});
    return gid_text(ip);
  }
  return {};
}

void read_port(ibv_context* context, const fs::path& home, PortFacts& facts) {
  query_port(context, facts);
  if (facts.attributes.state != IBV_PORT_ACTIVE) return;
  facts.interface = interface_of(home / "device", facts.number);
  facts.traffic_class = global_traffic_class(
      first_line(home / "tc" / std::to_string(facts.number) / "traffic_class"));
  ifaddrs* first = nullptr;
  const Owned<ifaddrs, freeifaddrs> addresses{getifaddrs(&first) == 0 ? first : nullptr};
  for (GidEntry& entry : facts.gids) {
    if (entry.type == IBV_GID_TYPE_IB) entry.interface = facts.interface;
    entry.subnet = subnet_of(entry, addresses.get());
  }
}

std::vector<PortFacts> ports_of(ibv_device* device) {
  const fs::path home{device->ibdev_path};
  PortFacts common;
  common.device = ibv_get_device_name(device);
  common.transport = device->transport_type;
  read_place(home / "device", common);

  const Context context{ibv_open_device(device)};
  ibv_device_attr_ex attributes{};
  if (const int error =
          context ? ibv_query_device_ex(context.get(), nullptr, &attributes) : errno) {
    common.trouble = "cannot be opened: " + error_text(error);
    return {common};
  }
  common.device_attributes = attributes.orig_attr;

  std::vector<PortFacts> ports(attributes.orig_attr.phys_port_cnt, common);
  std::uint8_t number = 0;
  for (PortFacts& port : ports) {
    port.number = ++number;
    read_port(context.get(), home, port);
  }
  return ports;
}

// Older kernels leave a registered page with the child once the parent writes to it. rdma-core can
// keep such pages from children, if it is told before the process's first registration.
void guard_against_forks() {
  if (ibv_is_fork_initialized() != IBV_FORK_DISABLED || ibv_fork_init() == 0) return;
  const auto warn_once = [] {
    static std::once_flag warned;
    std::call_once(warned, [] {
      warn("warning: fork() may corrupt RDMA transfers on this kernel; set RDMAV_FORK_SAFE=1");
    });
  };
  pthread_atfork(warn_once, nullptr, nullptr);
}

class DeviceList {
 public:
  DeviceList() : list_(ibv_get_device_list(&count_)) {
    static std::once_flag guarded;
    if (begin() != end()) std::call_once(guarded, guard_against_forks);
  }
  [[nodiscard]] ibv_device** begin() const { return list_.get(); }
  [[nodiscard]] ibv_device** end() const { return list_ ? begin() + count_ : nullptr; }

 private:
  int count_ = 0;
  Owned<ibv_device*, ibv_free_device_list> list_;
};

}  // namespace

std::optional<std::uint8_t> global_traffic_class(std::string_view line) {
  constexpr std::string_view label = "Global tclass=";
  if (!line.starts_with(label)) return std::nullopt;
  return whole_number<std::uint8_t>(line.substr(label.size()));
}

PortFacts facts_now(ibv_context* context, std::uint8_t port) {
  PortFacts facts;
  facts.number = port;
  query_port(context, facts);
  return facts;
}

Context open_context(const std::string& device) {
  const DeviceList list;
  auto* const* found = std::find_if(
      list.begin(), list.end(), [&](ibv_device* it) { return device == ibv_get_device_name(it); });
  errno = ENODEV;
  Context context{found != list.end() ? ibv_open_device(*found) : nullptr};
  if (!context) throw_system_error("open the RDMA device " + device);
  return context;
}

std::vector<Port> survey(const Settings& settings, const std::string& only) {
  std::vector<Port> ports;
  for (ibv_device* device : DeviceList{}) {
    if (!only.empty() && only.substr(0, only.rfind(':')) != ibv_get_device_name(device)) continue;
    for (PortFacts& facts : ports_of(device)) ports.emplace_back(std::move(facts), settings);
  }
  std::erase_if(ports, [&](const Port& it) { return !only.empty() && it.name != only; });
  rank(ports);
  return ports;
}

}  // namespace tagwire::verbs

extern "C" [[gnu::visibility("default")]] tagwire::SurveyDevices tagwire_survey_verbs;

void tagwire_survey_verbs(const tagwire::Settings& settings,
                          std::vector<tagwire::DeviceInfo>& devices) {
  for (const auto& port : tagwire::verbs::survey(settings)) devices.push_back(port.info());
  if (!devices.empty()) return;
  devices.push_back(tagwire::DeviceInfo::none(
      "there is no RDMA device",
      "if there is an adapter, load its driver and ib_uverbs, and install "
      "rdma-core's provider for it"));
}
