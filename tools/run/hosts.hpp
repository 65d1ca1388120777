// Lists of hosts. Mistakes are thrown as std::invalid_argument.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tagwire/types.hpp"

namespace tagwire::run {

inline constexpr int most_ranks = 65536;

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> text, Values&&... values) {
  throw std::invalid_argument(fmt::format(text, std::forward<Values>(values)...));
}

struct Host {
  std::string name;
  int slots;
};
/// No name comes twice: the slots of a repeated one add up.
using Hosts = std::vector<Host>;

/// Such as "a,b:4".
void add_host_list(Hosts& hosts, std::string_view list);
void add_host_file(Hosts& hosts, const std::string& path);

// The parts of those, for lists in other formats.
int parse_slots(std::string_view text);
/// "name", "name:4", "fd00::1" or "[fd00::1]:4". Zero slots means that it gives none.
Host parse_host(std::string_view text);
/// Gives each host at least one slot, and adds up those of a repeated one.
void merge_repeats(Hosts& hosts);

}  // namespace tagwire::run
