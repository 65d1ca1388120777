// The output of tagwire-bench.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "benchmark.hpp"

namespace bench {

struct Measurement {
  Setup setup;
  std::int64_t iterations;
  double seconds_per_step;
  std::int64_t damaged;
};

class Report {
 public:
  virtual ~Report() = default;
  virtual void begin(const Benchmark& benchmark) = 0;
  virtual void add(const Benchmark& benchmark, const Measurement& row) = 0;
  virtual void finish() {}
};

/// Tables in the layout of the OSU micro-benchmarks, printed row by row.
std::unique_ptr<Report> table_report(bool validate);

/// One document, printed at the end.
std::unique_ptr<Report> json_report(const std::string& library, int ranks);

}  // namespace bench
