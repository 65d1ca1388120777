// What is known of adapters and their links beforehand.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "lib/base/clock.hpp"

namespace tagwire::verbs {

struct PciId {
  std::uint16_t vendor = 0;  ///< Zero if the device is made of software.
  std::uint16_t device = 0;
};

struct Adapter {
  int rank;               ///< Higher is newer. Zero is software.
  bool emulated = false;  ///< Its driver does the work of verbs, with a system call for each post.
};

Adapter adapter_of(PciId id);

/// Estimates from the link's speed and width, good for comparing ports and no more.
struct Pace {
  double bandwidth = 0;  ///< Bytes a second.
  Duration latency{};
};

Pace pace_of(const ibv_port_attr& port, const Adapter& adapter);

}  // namespace tagwire::verbs
