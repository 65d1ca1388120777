// Times as a queue pair takes them.
#pragma once

#include <cstdint>

#include "lib/base/clock.hpp"

namespace tagwire::verbs {

/// The codes of ibv_qp_attr's `timeout` and `min_rnr_timer` that wait at least this long, or else
/// the longest that is not for ever.
std::uint8_t encode_ack_timeout(Duration time);
std::uint8_t encode_rnr_timer(Duration time);

}  // namespace tagwire::verbs
