// Which of a transport's devices a rank opens.
#pragma once

#include <span>
#include <vector>

#include "lib/topology/locator.hpp"
#include "lib/transport/device.hpp"

namespace tagwire {

struct Choice {
  DeviceInfo device;
  bool spare = false;  ///< Only for peers that the others do not reach, or no longer.
};

/// The first carries messages, and the others that are no spares are further rails. Empty if no
/// device is usable. Calls `locate` only if there are PCI devices to choose between.
/// A transport that `fails_over` gets a second adapter, if there is a good one.
std::vector<Choice> choose_devices(std::span<const DeviceInfo> devices, const Settings& settings,
                                   const Seat& seat, LocateDevices& locate,
                                   bool fails_over = false);

}  // namespace tagwire
