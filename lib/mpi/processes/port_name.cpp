// A name is "tagwire,WORDS,TCP_PORT,IP,...,CHECKSUM", with five words of 16 hexadecimal digits.
#include "lib/mpi/processes/port_name.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "lib/base/hash.hpp"
#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"

namespace tagwire::mpi {
namespace {

constexpr std::size_t digits_of_a_word = 16;

std::string with_checksum(const std::string& text) {
  return fmt::format("{},{:08x}", text, stable_hash<std::uint32_t>(text));
}

}  // namespace

std::optional<PortName> PortName::parse(std::string_view text) try {
  const std::vector<std::string> fields = parse_list(text);
  if (fields.size() < 4) return std::nullopt;
  PortName name;
  std::string_view digits = fields[1];
  for (std::uint64_t* word :
       {&name.node, &name.greeting, &name.key.at(0), &name.key.at(1), &name.welcome}) {
    *word = whole_number<std::uint64_t>(digits.substr(0, digits_of_a_word), 16).value_or(0);
    digits.remove_prefix(std::min(digits.size(), digits_of_a_word));
  }
  name.address = {{fields.begin() + 3, fields.end() - 1},
                  whole_number<std::uint16_t>(fields[2]).value_or(0)};
  if (name.text() != text) return std::nullopt;
  return name;
} catch (const std::invalid_argument&) {
  return std::nullopt;
}

std::string PortName::text() const {
  std::string text = fmt::format("tagwire,{:016x}{:016x}{:016x}{:016x}{:016x},{}", node, greeting,
                                 key[0], key[1], welcome, address.port);
  for (const std::string& ip : address.ips) {
    if (std::string longer = fmt::format("{},{}", text, ip);
        with_checksum(longer).size() <= longest)
      text = std::move(longer);
  }
  return with_checksum(text);
}

}  // namespace tagwire::mpi
