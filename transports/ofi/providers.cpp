#include "transports/ofi/providers.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>
#include <vector>

#include "lib/transport/device.hpp"
#include "transports/ofi/dma_buf.hpp"

namespace tagwire::ofi {
namespace {

using namespace std::chrono_literals;
using namespace std::string_view_literals;

/// These drive a fabric that verbs lacks or only emulates, and come before other hardware.
constexpr std::array native{"cxi"sv, "efa"sv, "opx"sv, "psm2"sv};
/// In order of merit. Any other provider drives hardware, and comes before them.
constexpr std::array software{"tcp"sv, "net"sv, "sockets"sv, "udp"sv, "shm"sv, "sm2"sv, "lnx"sv};

std::string_view provider_of(const fi_info& info) { return info.fabric_attr->prov_name; }

/// Without the utility provider that lies over it.
std::string_view core_of(const fi_info& info) {
  return provider_of(info).substr(0, provider_of(info).find(';'));
}

bool is_native(const fi_info& info) { return std::ranges::count(native, core_of(info)) > 0; }

/// Zero for hardware.
std::size_t tier_of(const fi_info& info) {
  const auto* found = std::ranges::find(software, core_of(info));
  return found == software.end() ? 0 : found - software.begin() + 1;
}

bool is_shared_memory(const fi_info& info) {
  return provider_of(info) == "shm" || provider_of(info) == "sm2";
}

/// Empty if it has none.
std::string ip_of(const fi_info& info) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (info.src_addr != nullptr && info.addr_format == FI_SOCKADDR_IN) {
    inet_ntop(AF_INET, &static_cast<sockaddr_in*>(info.src_addr)->sin_addr, text.data(),
              text.size());
  } else if (info.src_addr != nullptr && info.addr_format == FI_SOCKADDR_IN6) {
    inet_ntop(AF_INET6, &static_cast<sockaddr_in6*>(info.src_addr)->sin6_addr, text.data(),
              text.size());
  }
  return text.data();
}

std::string name_of(const fi_info& info) {
  return fmt::format("{}/{}", provider_of(info), info.domain_attr->name);
}

/// Its place in TAGWIRE_DEVICES, which is the list's length if it is not there.
std::size_t place_of(const fi_info& info, const Settings& settings) {
  const std::string_view domain = info.domain_attr->name;
  const auto names_it = [&](const std::string& name) {
    // EFA's domains are its devices with a suffix, as in "rdmap0s6-rdm".
    return name == domain || name + "-rdm" == domain || name == name_of(info) ||
           name == ip_of(info);
  };
  return std::ranges::find_if(settings.devices, names_it) - settings.devices.begin();
}

bool is_allowed(const fi_info& info, const Settings& settings) {
  return settings.devices.empty() || place_of(info, settings) < settings.devices.size();
}

/// Below 1.18, EFA does without RDMA on older adapters, and aborts on newer ones that lack it. No
/// structure grew in that version, so older headers will do. A library refuses any above its own.
std::uint32_t api_version() {
  constexpr std::uint32_t headers = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION);
  return std::min(fi_version(), std::max<std::uint32_t>(headers, FI_VERSION(1, 18)));
}

/// efa-direct sends one packet at most, though its max_msg_size is that of RDMA. The same device
/// follows in the list, on the fabric "efa".
bool is_of_use(const fi_info& info) {
  const char* fabric = info.fabric_attr->name;
  return !ip_of(info).starts_with("fe80:") && (fabric == nullptr || fabric != "efa-direct"sv);
}

/// Asks for what the transport needs, and offers every mode that it obeys.
void ask_for(fi_ep_type type, bool for_gpu, std::vector<Owned<fi_info>>& offers) {
  const Owned<fi_info> hints{fi_allocinfo()};
  hints->caps = FI_MSG | FI_RMA;
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
  hints->ep_attr->type = type;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  // Connected endpoints share their regions, which therefore cannot be bound to one.
  if (type == FI_EP_RDM) hints->domain_attr->mr_mode |= FI_MR_ENDPOINT;
  if (for_gpu) {
    hints->caps |= FI_HMEM;
    hints->domain_attr->mr_mode |= FI_MR_HMEM;
  }
  fi_info* found = nullptr;
  const std::uint32_t version = for_gpu ? dma_buf_version : api_version();
  if (fi_getinfo(version, nullptr, nullptr, 0, hints.get(), &found) != 0) return;
  const Owned<fi_info> list{found};
  for (; found != nullptr; found = found->next) {
    if (is_of_use(*found)) offers.emplace_back(fi_dupinfo(found));
  }
}

/// Best first.
std::vector<Owned<fi_info>> all_offers(const Settings& settings, bool for_gpu = false) {
  // Naming a utility provider, as in "tcp;ofi_rxm", also lets its core provider through.
  const char* named = std::getenv("FI_PROVIDER");
  const bool layered = named != nullptr && *named != '^' && std::strchr(named, ';') != nullptr;
  std::vector<Owned<fi_info>> offers;
  if (settings.ofi_endpoint == OfiEndpoint::msg ||
      (settings.ofi_endpoint == OfiEndpoint::automatic && !layered)) {
    ask_for(FI_EP_MSG, for_gpu, offers);
  }
  if (settings.ofi_endpoint != OfiEndpoint::msg) ask_for(FI_EP_RDM, for_gpu, offers);
  std::ranges::stable_sort(offers, {}, [&](const Owned<fi_info>& it) {
    return std::tuple{
        !is_allowed(*it, settings),     tier_of(*it),       !is_native(*it),
        it->ep_attr->type != FI_EP_MSG, stays_on_node(*it), it->addr_format == FI_SOCKADDR_IN6,
        !has_completion_data(*it)};
  });
  return offers;
}

DeviceInfo describe(const fi_info& info, const Settings& settings) {
  const bool hardware = tier_of(info) == 0;
  // The sockets of tcp are a little slower than those of our own udp.
  const Duration latency = is_native(info) ? 1us : hardware ? 3us : 35us;
  DeviceInfo device{.name = name_of(info),
                    .merit = {hardware ? 1e10 : 1e9 / 8, latency},
                    .preference = place_of(info, settings)};
  device.merit.networks = {
      network_id(fmt::format("{} {}", provider_of(info), info.fabric_attr->name))};
  if (info.nic == nullptr) return device;
  if (const auto* link = info.nic->link_attr; hardware && link != nullptr && link->speed > 0) {
    device.merit.bandwidth = static_cast<double>(link->speed) / 8;
  }
  if (const auto* bus = info.nic->bus_attr; bus != nullptr && bus->bus_type == FI_BUS_PCI) {
    const fi_pci_attr& pci = bus->attr.pci;
    device.pci_address = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id,
                                     pci.device_id, pci.function_id);
  }
  return device;
}

void survey(const Settings& settings, std::vector<DeviceInfo>& devices) {
  const auto offers = all_offers(settings);
  for (const auto& offer : offers) {
    const fi_info& best = *offers.front();
    DeviceInfo device = describe(*offer, settings);
    if (std::ranges::count(devices, device.name, &DeviceInfo::name) > 0) continue;
    if (!is_allowed(*offer, settings)) {
      device.rejection = "is not in TAGWIRE_DEVICES";
      device.remedy = "name it there";
    } else if (provider_of(*offer) != provider_of(best)) {
      device.rejection = fmt::format("ranks below {}", provider_of(best));
      device.remedy = "name its provider in FI_PROVIDER";
    } else if (settings.devices.empty() && stays_on_node(*offer) && !stays_on_node(best)) {
      device.rejection = "reaches this node only";
      device.remedy = "name it in TAGWIRE_DEVICES";
    }
    devices.push_back(std::move(device));
  }
  if (!offers.empty()) return;
  devices.push_back(
      DeviceInfo::none("libfabric has no provider here with reliable messages and RMA",
                       "check FI_PROVIDER and TAGWIRE_OFI_ENDPOINT, and see fi_info"));
}

}  // namespace

bool stays_on_node(const fi_info& info) {
  const std::string ip = ip_of(info);
  return is_shared_memory(info) || ip == "::1" || ip.starts_with("127.");
}

bool has_completion_data(const fi_info& info) {
  return info.domain_attr->cq_data_size >= sizeof(std::uint32_t);
}

// Theirs is signalled by a thread that runs only while the program is inside fi_wait().
bool wakes_sleepers(const fi_info& info) {
  return core_of(info) != "psm2" && core_of(info) != "psm3";
}

Owned<fi_info> find_offer(const Settings& settings, const std::string& device, bool for_gpu) {
  for (auto& offer : all_offers(settings)) {
    if (name_of(*offer) != device) continue;
    // With FI_HMEM, shm gives up cross-memory calls for the host's memory too.
    if (!for_gpu || fi_version() < dma_buf_version || is_shared_memory(*offer))
      return std::move(offer);
    // It must differ in nothing that a peer without a GPU would notice.
    for (auto& twin : all_offers(settings, true)) {
      if (name_of(*twin) == device && twin->ep_attr->type == offer->ep_attr->type &&
          twin->ep_attr->protocol == offer->ep_attr->protocol && ip_of(*twin) == ip_of(*offer)) {
        return std::move(twin);
      }
    }
    return std::move(offer);
  }
  throw Error(Errc::unreachable, "libfabric no longer offers " + device);
}

}  // namespace tagwire::ofi

extern "C" [[gnu::visibility("default")]] tagwire::SurveyDevices tagwire_survey_ofi;

void tagwire_survey_ofi(const tagwire::Settings& settings,
                        std::vector<tagwire::DeviceInfo>& devices) {
  tagwire::ofi::survey(settings, devices);
}
