#include "transports/verbs/timeouts.hpp"

namespace tagwire::verbs {

using namespace std::chrono_literals;

std::uint8_t encode_ack_timeout(Duration time) {
  std::uint8_t code = 1;  // Zero would wait for ever.
  while (code < 31 && 4096ns * (1LL << code) < time) ++code;
  return code;
}

std::uint8_t encode_rnr_timer(Duration time) {
  if (time <= 10us) return 1;
  for (std::uint8_t code = 2; code < 32; ++code) {
    if ((code % 2 == 0 ? 10us : 15us) * (1 << code / 2) >= time) return code;
  }
  return 0;  // The longest: 655 ms.
}

}  // namespace tagwire::verbs
