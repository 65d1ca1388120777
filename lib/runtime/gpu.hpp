// Finds the process's GPU driver.
#pragma once

#include "lib/base/settings.hpp"
#include "lib/transport/gpu/driver.hpp"
#include "tagwire/types.hpp"

namespace tagwire::detail {

struct FoundDriver {
  gpu::Driver* driver = nullptr;
  std::string why_not;
};

/// The first call decides. Exported, so that the MPI library uses libtagwire's.
TAGWIRE_API const FoundDriver& find_gpu_driver(const Settings& settings);

}  // namespace tagwire::detail
