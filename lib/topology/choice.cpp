#include "lib/topology/choice.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

namespace tagwire {
namespace {

constexpr std::size_t default_rails = 2;

struct Contender {
  const DeviceInfo* device;
  double distance = 0;
  std::size_t place_on_uplink = 0;
};
using Contenders = std::vector<Contender>;

bool is_hardware(const Contender& it) { return !it.device->pci_address.empty(); }
double bandwidth_of(const Contender& it) { return it.device->merit.bandwidth; }

/// Keeps those that are at least half as fast as the fastest, and software only for want of better.
void keep_the_good(Contenders& all) {
  if (std::ranges::any_of(all, is_hardware)) std::erase_if(all, std::not_fn(is_hardware));
  const double fastest = bandwidth_of(std::ranges::max(all, {}, bandwidth_of));
  std::erase_if(all, [&](const Contender& it) { return 2 * bandwidth_of(it) < fastest; });
}

/// Returns the rank's turn.
std::size_t measure(Contenders& all, const Seat& seat, LocateDevices& locate) {
  if (all.size() < 2 || std::ranges::none_of(all, is_hardware)) return 0;
  std::vector<std::string> addresses;
  for (const Contender& it : all) addresses.push_back(it.device->pci_address);
  std::vector<Location> locations(all.size());
  const std::size_t turn = locate(seat, addresses, locations);
  std::map<std::uint64_t, std::size_t> behind;
  for (std::size_t i = 0; i < all.size(); ++i) {
    all[i].distance = locations[i].distance;
    all[i].place_on_uplink = behind[locations[i].uplink]++;
  }
  return turn;
}

bool on_the_network_of(const DeviceInfo& device, const std::vector<Choice>& chosen) {
  return std::ranges::any_of(
      chosen, [&](const Choice& it) { return it.device.merit.networks == device.merit.networks; });
}

}  // namespace

std::vector<Choice> choose_devices(std::span<const DeviceInfo> devices, const Settings& settings,
                                   const Seat& seat, LocateDevices& locate, bool fails_over) {
  Contenders all;
  for (const DeviceInfo& device : devices) {
    if (device.usable()) all.push_back({&device});
  }
  if (all.empty()) return {};
  const bool named = !settings.devices.empty();
  if (!named) keep_the_good(all);
  const DeviceInfo& common =
      *std::ranges::min(all, {}, [](const Contender& it) { return it.device->preference; }).device;

  const std::size_t turn = measure(all, seat, locate);
  // Successive ranks, and the rails of one, get devices on different uplinks.
  std::ranges::stable_sort(all, {}, [](const Contender& it) {
    return std::tuple{it.distance, it.device->preference, it.place_on_uplink};
  });
  const auto far = std::ranges::find_if(all, [&](const Contender& it) {
    return it.distance > all.front().distance ||
           it.device->preference != all.front().device->preference;
  });
  std::rotate(all.begin(), all.begin() + turn % static_cast<std::size_t>(far - all.begin()), far);
  const Contender runner_up = all[all.size() > 1 ? 1 : 0];
  if (!named) all.erase(far, all.end());

  // A second device made of software would only share the same core.
  const std::size_t rails = named ? all.size() : is_hardware(all.front()) ? default_rails : 1;
  all.resize(std::min(all.size(), settings.rails.value_or(rails)));
  std::vector<Choice> chosen;
  for (const Contender& it : all) chosen.push_back({*it.device});
  // Where a node is on several fabrics, ranks that are near different ones must still meet.
  if (!on_the_network_of(common, chosen)) chosen.push_back({common, true});
  if (fails_over && chosen.size() == 1 && settings.rails != 1U && is_hardware(runner_up) &&
      runner_up.device != all.front().device) {
    chosen.push_back({*runner_up.device, true});
  }
  return chosen;
}

}  // namespace tagwire
