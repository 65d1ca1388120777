// The command line of tagwire-bench.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "benchmark.hpp"

namespace bench {

struct Table {
  const Benchmark* benchmark;
  std::vector<int> sizes;
  Offsets offsets;
};

struct Options {
  std::vector<Table> tables;
  int window = 64;
  std::optional<std::int64_t> iterations;
  std::optional<std::int64_t> warmup;
  std::optional<double> seconds;
  bool validate = false;
  bool device = false;
  bool placement = false;
  bool json = false;
  std::string cues;
  bool check = false;
  std::string report = "tagwire-check.json";
};

struct ExitStatus {
  int value;
};

/// Gives an exit status after --help or a mistake, which only the rank that `speaks` explains.
std::variant<Options, ExitStatus> parse_options(int argc, char** argv, int ranks, bool speaks);

}  // namespace bench
