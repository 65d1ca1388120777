// The network interfaces as devices.
#include <fmt/core.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include <algorithm>

#include "lib/base/system.hpp"
#include "transports/udp/host.hpp"
#include "transports/udp/udp.hpp"

namespace tagwire::udp {
namespace {

using namespace std::chrono_literals;

constexpr Duration latency_through_kernel = 30us;
constexpr std::uint32_t assumed_megabits = 1000;

/// Unlike sysfs, ethtool's calls always answer for our own network namespace.
bool ask_ethtool(const std::string& interface, void* question) {
  const Fd asker{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ifreq request{};
  interface.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = static_cast<char*>(question);
  return ioctl(asker.get(), SIOCETHTOOL, &request) == 0;
}

double bandwidth_of(const std::string& interface) {
  ethtool_cmd link{};
  link.cmd = ETHTOOL_GSET;
  const std::uint32_t megabits = ask_ethtool(interface, &link) ? ethtool_cmd_speed(&link) : 0;
  const bool known = megabits != 0 && megabits != static_cast<std::uint32_t>(SPEED_UNKNOWN);
  return (known ? megabits : assumed_megabits) * 1e6 / 8;
}

std::string pci_address_of(const std::string& interface) {
  ethtool_drvinfo driver{};
  driver.cmd = ETHTOOL_GDRVINFO;
  const std::string bus = ask_ethtool(interface, &driver) ? driver.bus_info : "";
  return std::ranges::count(bus, ':') == 2 && bus[bus.size() - 2] == '.' ? bus : "";
}

std::uint32_t subnet_of(const Interface& interface) {
  return network_id(interface.subnet().text());
}

/// One socket serves them all, and the kernel's routes pick among them.
DeviceInfo all_together(std::span<const Interface> interfaces) {
  DeviceInfo device{.merit = {assumed_megabits * 1e6 / 8, latency_through_kernel}};
  for (const Interface& it : interfaces) {
    if (it.ip.is_loopback()) continue;
    device.merit.bandwidth = std::max(device.merit.bandwidth, bandwidth_of(it.name));
    device.merit.networks.push_back(subnet_of(it));
  }
  return device;
}

DeviceInfo alone(const Interface& interface, const std::string& name, std::size_t place) {
  DeviceInfo device{name,
                    pci_address_of(interface.name),
                    {bandwidth_of(interface.name), latency_through_kernel, {subnet_of(interface)}},
                    place};
  if (!interface.carrier) {
    device.rejection = "has no carrier";
    device.remedy = "check its cable and the port at the other end";
  }
  return device;
}

}  // namespace
}  // namespace tagwire::udp

void tagwire::survey_udp(const Settings& settings, std::vector<DeviceInfo>& devices) {
  using namespace udp;
  const Host host{settings.devices};
  if (settings.devices.empty()) return devices.push_back(all_together(host.interfaces()));
  std::vector<std::string> taken;
  for (std::size_t place = 0; place < settings.devices.size(); ++place) {
    const std::string& name = settings.devices[place];
    const auto interfaces = host.interfaces();
    const auto found = std::ranges::find_if(interfaces, [&](auto& it) { return it.goes_by(name); });
    if (found == interfaces.end() || std::ranges::count(taken, found->name) > 0) continue;
    taken.push_back(found->name);
    devices.push_back(alone(*found, name, place));
  }
}
