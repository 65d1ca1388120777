// The command line of tagwire-bench.
#pragma once

#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "benchmark.hpp"

namespace bench {

struct Options {
  std::vector<const Benchmark*> benchmarks;
  std::vector<int> sizes;
  std::vector<int> depths;
  int window = 64;
  std::optional<std::int64_t> iterations;
  std::optional<std::int64_t> warmup;
  std::optional<double> seconds;
  bool validate = false;
  bool json = false;
};

struct ExitStatus {
  int value;
};

/// Gives an exit status after --help or a mistake, which only the rank that `speaks` explains.
std::variant<Options, ExitStatus> parse_options(int argc, char** argv, int ranks, bool speaks);

}  // namespace bench
