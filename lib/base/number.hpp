// Strict reading of whole numbers.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace tagwire {

/// Empty unless all of `text` is one number that fits.
template <class Number>
std::optional<Number> whole_number(std::string_view text, int base = 10) {
  Number number{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number, base);
  if (result.ec != std::errc{} || result.ptr != end) return std::nullopt;
  return number;
}

}  // namespace tagwire
