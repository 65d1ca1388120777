// Libraries of ours that the dynamic loader puts before a rank's own.
#pragma once

#include <array>
#include <span>
#include <string>

namespace tagwire::run {

inline constexpr const char* shared_heap_preload = "libtagwire-malloc.so";
/// The second keeps Debian's library of that name from loading.
inline constexpr std::array mpich_preloads{"tagwire/mpich/libmpi.so.12",
                                           "tagwire/mpich/libmpich.so.12"};

/// The entries for LD_PRELOAD on this host, given paths within the installed directory of
/// libraries. Throws Error.
std::string find_preloads(std::span<const std::string> libraries);

/// Adds them to this process's LD_PRELOAD. The user's own come first, so that a profiler still sees
/// every call.
void add_preloads(const std::string& entries);

}  // namespace tagwire::run
