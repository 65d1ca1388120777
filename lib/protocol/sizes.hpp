// Which protocol serves which sizes of message on a link, for those who ask.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lib/transport/transport.hpp"

namespace tagwire::protocol {

struct SizeRange {
  /// Such as "0 to 1024 bytes: inject".
  [[nodiscard]] std::string text() const;

  std::size_t first;
  std::size_t last;           ///< max_length in the last range.
  std::string_view protocol;  ///< inject, eager, read or tid.
  std::size_t rails = 1;
};

/// For contiguous buffers, and a sender that has credit.
std::vector<SizeRange> size_ranges(const Link::Limits& limits, std::size_t rails,
                                   const Settings& settings);

}  // namespace tagwire::protocol
