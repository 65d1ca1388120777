#include "lib/base/parse.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace tagwire {
namespace {

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::string lowered(std::string_view text) {
  std::string lower{text};
  for (char& letter : lower) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return lower;
}

std::vector<std::string> split_at(char separator, std::string_view text) {
  std::vector<std::string> pieces;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    pieces.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return pieces;
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> items;
  for (const std::string& piece : split_at(',', text)) {
    if (const std::string_view item = trimmed(piece); !item.empty()) items.emplace_back(item);
  }
  if (items.empty()) throw std::invalid_argument("a comma list with at least one item");
  return items;
}

std::size_t parse_size(std::string_view text, std::size_t least, std::size_t most) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  std::string unit = lowered(trimmed(text.substr(static_cast<std::size_t>(end - text.data()))));
  const std::size_t power = unit.empty() ? 0 : std::string_view{"kmg"}.find(unit[0]) + 1;
  if (power > 0) unit.erase(0, unit.ends_with("ib") ? 2 : 1);
  const std::size_t shift = 10 * power;
  if (error != std::errc{} || !(unit.empty() || unit == "b") || number > most >> shift ||
      number << shift < least) {
    throw std::invalid_argument(
        fmt::format("a whole number from {} to {}, optionally with K, M or G", least, most));
  }
  return number << shift;
}

Duration parse_seconds(std::string_view text) {
  static const std::map<std::string, double> units{{"", 1},   {"s", 1},    {"ms", 1e-3},
                                                   {"m", 60}, {"min", 60}, {"h", 3600}};
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const auto unit =
      units.find(lowered(trimmed(text.substr(static_cast<std::size_t>(end - text.data())))));
  const double seconds = error == std::errc{} && unit != units.end() ? number * unit->second : 0;
  if (!(seconds >= 1e-3 && seconds <= 366 * 86400)) {
    throw std::invalid_argument("seconds from 0.001 to a year, or a number with ms, s, min or h");
  }
  return std::chrono::round<Duration>(std::chrono::duration<double>{seconds});
}

std::size_t parse_choice(std::string_view text, std::span<const std::string_view> choices) {
  const auto found = std::find(choices.begin(), choices.end(), lowered(text));
  if (found == choices.end()) {
    throw std::invalid_argument(fmt::format("one of {}, not '{}'", fmt::join(choices, ", "), text));
  }
  return static_cast<std::size_t>(found - choices.begin());
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  const auto distance = [&](std::string_view it) {
    return edit_distance(lowered(word), lowered(it));
  };
  return *std::min_element(candidates.begin(), candidates.end(),
                           [&](auto left, auto right) { return distance(left) < distance(right); });
}

}  // namespace tagwire
