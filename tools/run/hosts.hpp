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
/// Empty outside a Slurm allocation.
Hosts allocated_hosts();

}  // namespace tagwire::run
