// Where devices are, as seen from a rank. hwloc answers, in a module of its own.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tagwire/types.hpp"

namespace tagwire {

/// Where a rank runs.
struct Seat {
  std::string cpuset{};  ///< Such as "0-3,8". Empty means that of the calling thread.
  Rank local_rank = 0;
};

struct Location {
  /// The mean over the rank's processors of: 0 if the device is local to it, 1 if it is in the same
  /// package or its place is unknown, and otherwise 2.
  double distance = 1;
  /// The same for devices that share a PCI link to the processor, as those behind one switch do.
  std::uint64_t uplink = 0;
};

/// Fills in a location for each PCI address. Returns a number that differs between neighbouring
/// ranks, by which they take turns: that of the core if the rank has just one. Throws Error.
using LocateDevices = std::size_t(const Seat& seat, std::span<const std::string> pci_addresses,
                                  std::span<Location> locations);

}  // namespace tagwire
