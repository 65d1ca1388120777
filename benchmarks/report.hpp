// The output of tagwire-bench.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "benchmark.hpp"

namespace bench {

/// A cache line's trip between the ranks on either side of the timed steps, in microseconds.
struct LineTrips {
  double before;
  double after;
};

struct Measurement {
  Setup setup;
  std::int64_t iterations;
  double seconds_per_step;
  std::int64_t damaged;
  std::optional<LineTrips> trips;
};

class Report {
 public:
  virtual ~Report() = default;
  virtual void begin(const Benchmark& benchmark) = 0;
  virtual void add(const Benchmark& benchmark, const Measurement& row) = 0;
  virtual void finish() {}
};

/// Tables in the layout of the OSU micro-benchmarks, printed row by row.
std::unique_ptr<Report> table_report(bool validate, bool placement);

/// One document, printed at the end.
std::unique_ptr<Report> json_report(const std::string& library, int ranks);

}  // namespace bench
