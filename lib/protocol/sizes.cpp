#include "lib/protocol/sizes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/protocol/rails.hpp"

namespace tagwire::protocol {

std::string SizeRange::text() const {
  const std::string end = last == max_length ? "bytes and more" : fmt::format("to {} bytes", last);
  const std::string spread = rails > 1 ? fmt::format(" over {} rails", rails) : "";
  return fmt::format("{} {}: {}{}", first, end, protocol, spread);
}

std::vector<SizeRange> size_ranges(const Link::Limits& limits, std::size_t rails,
                                   const Settings& settings) {
  std::vector<SizeRange> ranges;
  const auto serve_up_to = [&](std::size_t last, std::string_view protocol, std::size_t links = 1) {
    const std::size_t first = ranges.empty() ? 0 : ranges.back().last + 1;
    if (first <= last) ranges.push_back({first, last, protocol, links});
  };
  const std::size_t eager = settings.eager_limit.value_or(limits.eager_limit);
  serve_up_to(std::min({eager, limits.max_payload, settings.inject_limit.value_or(eager)}),
              "inject");
  serve_up_to(eager, "eager");
  const auto reads = [&](bool spread) { return limits.reads && prefers_reading(settings, spread); };
  const bool spread = rails > 1 && !reads(true);
  serve_up_to(spread ? least_spread - 1 : max_length, reads(false) ? "read" : "tid");
  serve_up_to(max_length, "tid", rails);
  return ranges;
}

}  // namespace tagwire::protocol
