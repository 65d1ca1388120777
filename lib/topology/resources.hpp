// The parts of its node that a process is bound within. hwloc answers, in the topology module.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "tagwire/types.hpp"

namespace tagwire {

/// hwloc's names, from large parts to small ones.
inline constexpr std::array<std::string_view, 11> resource_types{
    "Machine", "Package", "Die",     "NUMANode", "L5Cache", "L4Cache",
    "L3Cache", "L2Cache", "L1Cache", "Core",     "PU"};

inline constexpr std::int32_t several_instances = -1;  ///< The process is not bound within one.
inline constexpr std::int32_t no_instances = -2;       ///< The node has no such part.

/// For each of `resource_types`, one of the above or else the number of the instance, on which a
/// node's processes agree.
using ResourceInstances = std::array<std::int32_t, resource_types.size()>;

/// By where the threads of the process may run at this moment. Throws Error.
using FindResources = void(ResourceInstances& instances);

namespace detail {

/// Loads the module, which only libtagwire can find, and asks it. For the MPI library.
TAGWIRE_API FindResources find_resources;

}  // namespace detail
}  // namespace tagwire
