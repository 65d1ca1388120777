#include "lib/bootstrap/ancestry.hpp"

#include <fmt/core.h>

#include <fstream>
#include <string>

#include "lib/base/number.hpp"

namespace tagwire {
namespace {

pid_t parent_of(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  constexpr std::string_view label = "PPid:\t";
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(label)) return whole_number<pid_t>(line.substr(label.size())).value_or(0);
  }
  return 0;
}

}  // namespace

std::vector<pid_t> ancestors_of(pid_t process) {
  std::vector<pid_t> ancestors;
  for (pid_t pid = parent_of(process); pid > 0; pid = parent_of(pid)) ancestors.push_back(pid);
  return ancestors;
}

}  // namespace tagwire
