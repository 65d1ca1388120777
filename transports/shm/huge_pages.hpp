// Huge pages for memory that is already in use. The kernel pins one far faster than 512 small ones.
#pragma once

#include "lib/base/bytes.hpp"

namespace tagwire::shm {

/// Asks the kernel to make a huge page of each one's worth of memory that `buffer` overlaps, but
/// only where all of that is resident and this process's alone, so that no more memory is used.
/// Returns for how many it has. Does nothing where the machine or the process has turned them off.
std::size_t collapse_into_huge_pages(Bytes buffer);

}  // namespace tagwire::shm
