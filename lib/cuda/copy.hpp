// Asynchronous copies, on streams of our own that do not wait for the program's kernels.
#pragma once

#include "lib/transport/gpu/driver.hpp"

namespace tagwire::cuda {

/// As gpu::Driver::start().
std::unique_ptr<gpu::Copy> start_copy(const gpu::Allocation& owner, gpu::Direction direction,
                                      std::span<const Rows> rows, std::byte* packed);

}  // namespace tagwire::cuda
