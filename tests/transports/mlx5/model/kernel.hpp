// The fake kernel: what ib_uverbs and mlx5_ib would do with a command.
#pragma once

#include "objects.hpp"

namespace model {

/// Returns an errno, or zero. Needs the adapter's mutex.
int serve(Context& context, int descriptor, std::span<const std::uint8_t> command);

}  // namespace model
