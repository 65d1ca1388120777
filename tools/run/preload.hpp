// Libraries of ours that the dynamic loader puts before a rank's own.
#pragma once

#include <span>
#include <string>

namespace tagwire::run {

/// The entries for LD_PRELOAD on this host, given paths within our directory of libraries. Throws
/// Error.
std::string find_preloads(std::span<const std::string> libraries);

/// Adds them to this process's LD_PRELOAD. The user's own come first, so that a profiler still sees
/// every call.
void add_preloads(const std::string& entries);

}  // namespace tagwire::run
