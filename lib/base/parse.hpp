// Values as people type them. A parser throws std::invalid_argument that says what it expected.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/clock.hpp"

namespace tagwire {

std::string_view trimmed(std::string_view text);
std::string lowered(std::string_view text);

/// The pieces between the separators, untrimmed and perhaps empty. There is at least one.
std::vector<std::string> split_at(char separator, std::string_view text);

/// The trimmed items of a comma list, none of them empty.
std::vector<std::string> parse_list(std::string_view text);

/// A whole number, optionally followed by K, M or G (powers of 1024) and by "B" or "iB".
std::size_t parse_size(std::string_view text, std::size_t least, std::size_t most);

/// Seconds, from a millisecond to a year, optionally followed by "s", "ms", "m", "min" or "h".
Duration parse_seconds(std::string_view text);

/// The position of `text` among `choices`, whatever its case.
std::size_t parse_choice(std::string_view text, std::span<const std::string_view> choices);

/// The candidate that takes the fewest edits to reach.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace tagwire
