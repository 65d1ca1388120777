// The command line of tagwire-run.
#pragma once

#include <chrono>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

struct Options {
  Rank ranks = 0;
  Binding binding = Binding::core;
  bool explain = false;
  std::chrono::seconds kill_after{5};
  std::vector<std::string> command;
};

/// `arguments` leaves out our own name. After printing help or an error, returns an exit status.
std::variant<Options, int> parse_options(std::span<char*> arguments);

}  // namespace tagwire::run
