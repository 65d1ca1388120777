#include "transports/verbs/adapters.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace tagwire::verbs {
namespace {

using namespace std::chrono_literals;

/// A range of device ids, which takes in the virtual functions.
struct Family {
  std::uint16_t vendor, first, last;
  Adapter adapter;
};

constexpr std::uint16_t intel = 0x8086;
constexpr std::uint16_t mellanox = 0x15b3;

constexpr std::array families{
    Family{intel, 0x24f0, 0x24f1, {10, true}},  // Omni-Path 100
    Family{intel, 0x1591, 0x1593, {10}},        // E810
    Family{mellanox, 0x1003, 0x1007, {10}},     // ConnectX-3
    Family{mellanox, 0x1011, 0x1012, {20}},     // Connect-IB
    Family{mellanox, 0x1013, 0x1014, {30}},     // ConnectX-4
    Family{mellanox, 0x1015, 0x1016, {25}},     // ConnectX-4 Lx
    Family{mellanox, 0x1017, 0x101a, {40}},     // ConnectX-5
    Family{mellanox, 0x101b, 0x101c, {50}},     // ConnectX-6
    Family{mellanox, 0x101d, 0x101d, {50}},     // ConnectX-6 Dx
    Family{mellanox, 0x101e, 0x101e, {45}},     // ConnectX virtual function
    Family{mellanox, 0x101f, 0x101f, {45}},     // ConnectX-6 Lx
    Family{mellanox, 0x1021, 0x1021, {60}},     // ConnectX-7
    Family{mellanox, 0x1023, 0x1023, {70}},     // ConnectX-8
    Family{mellanox, 0xa2d6, 0xa2d6, {50}},     // BlueField-2
    Family{mellanox, 0xa2dc, 0xa2dc, {60}},     // BlueField-3
};

/// Gigabits of data a second. Ethernet ports borrow the code whose signalling rate is nearest.
struct Lane {
  double infiniband, ethernet;
  Duration latency;
};

/// By the bit that is set in `active_speed`: SDR, DDR, QDR, FDR10, FDR, EDR, HDR and NDR.
constexpr std::array lanes{
    Lane{2, 2.5, 5000ns},    Lane{4, 5, 2500ns},  Lane{8, 10, 1300ns}, Lane{10, 10, 1100ns},
    Lane{13.64, 14, 1000ns}, Lane{25, 25, 900ns}, Lane{50, 50, 900ns}, Lane{100, 100, 900ns},
};
/// By the bit that is set in `active_width`.
constexpr std::array widths{1, 4, 8, 12, 2};

constexpr Duration ethernet_delay = 500ns;
constexpr Duration software_delay = 10us;

/// A code that means nothing counts as the least.
const auto& by_bit(const auto& table, std::uint8_t code) {
  const auto bit = static_cast<std::size_t>(std::countr_zero(code));
  return table[bit < table.size() ? bit : 0];
}

}  // namespace

Adapter adapter_of(PciId id) {
  if (id.vendor == 0) return {0};
  const auto* known = std::find_if(families.begin(), families.end(), [&](const Family& it) {
    return it.vendor == id.vendor && it.first <= id.device && id.device <= it.last;
  });
  return known != families.end() ? known->adapter : Adapter{5};
}

Pace pace_of(const ibv_port_attr& port, const Adapter& adapter) {
  const Lane& lane = by_bit(lanes, port.active_speed);
  const bool ethernet = port.link_layer == IBV_LINK_LAYER_ETHERNET;
  const double gigabits =
      (ethernet ? lane.ethernet : lane.infiniband) * by_bit(widths, port.active_width);
  Pace pace{gigabits * 1e9 / 8, lane.latency};
  if (ethernet) pace.latency += ethernet_delay;
  if (adapter.rank == 0 || adapter.emulated) pace.latency += software_delay;
  return pace;
}

}  // namespace tagwire::verbs
