// What a benchmark is. Everything in this directory is plain MPI and builds against any library:
//   mpicxx -std=c++20 -O3 benchmarks/*.cpp -lfmt
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace bench {

/// One row of a table, as one rank sees it.
struct Setup {
  int rank;
  int ranks;
  int size;  ///< The row: bytes in a message, or entries in a queue.
  int window;
  bool validate;
};

/// The communication that is timed. All ranks step together.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void step() = 0;

  /// Messages that arrived with the wrong content.
  [[nodiscard]] virtual std::int64_t damaged() const = 0;
};

struct Metric {
  std::string_view key;
  std::string_view heading;
  double (*compute)(const Setup& setup, double seconds_per_step);
};

struct Repeats {
  std::int64_t warmup;
  std::int64_t timed;
};

enum class Axis { bytes, depth };
enum class Ranks { two, even, several };

struct Benchmark {
  std::string_view name;
  std::string_view title;
  Axis axis;
  Ranks ranks;
  Repeats small;  ///< Up to a size of 8192.
  Repeats large;
  std::vector<Metric> metrics;
  std::unique_ptr<Kernel> (*prepare)(const Setup& setup);
};

std::span<const Benchmark> all_benchmarks();

}  // namespace bench
