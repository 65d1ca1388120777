// What a transport can say of its devices before it opens any.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/clock.hpp"
#include "lib/base/hash.hpp"
#include "lib/base/settings.hpp"

namespace tagwire {

/// Estimates, good for comparing devices and transports and no more.
struct Merit {
  double bandwidth = 0;  ///< Bytes a second.
  Duration latency{};    ///< Of a small message, one way.
  /// Devices that have one of these in common, such as a subnet, are paired before others.
  std::vector<std::uint32_t> networks{};
};

struct DeviceInfo {
  /// Says why a transport has no device at all.
  static DeviceInfo none(std::string_view why, std::string_view what_to_do) {
    DeviceInfo device;
    device.rejection = why;
    device.remedy = what_to_do;
    return device;
  }

  [[nodiscard]] bool usable() const { return rejection.empty(); }

  /// What TransportContext::device takes. Empty stands for the transport as a whole.
  std::string name{};
  std::string pci_address{};  ///< Such as "0000:3b:00.0". Empty for software.
  Merit merit{};
  std::size_t preference = 0;  ///< Its place in TAGWIRE_DEVICES.
  std::string rejection{};     ///< Why it cannot be used, to follow its name: "is not active".
  std::string remedy{};        ///< What the user can do about that: "bring the link up".
};

/// What a module exports beside its OpenTransport. Adds at least one entry to `devices`, in the
/// same order for every process of a node: a nameless rejected one if it finds none. Throws Error.
using SurveyDevices = void(const Settings& settings, std::vector<DeviceInfo>& devices);

constexpr std::uint32_t network_id(std::string_view description) {
  return stable_hash<std::uint32_t>(description);
}

}  // namespace tagwire
