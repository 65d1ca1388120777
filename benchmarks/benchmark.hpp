// What a benchmark is. Everything in this directory is plain MPI and builds against any library:
//   mpicxx -std=c++20 -O3 benchmarks/*.cpp -lfmt
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace bench {

/// How many bytes into a page the buffers start.
struct Offsets {
  int send = 0;
  int receive = 0;
};

/// Where buffers come from. `mpi` is MPI_Alloc_mem, or MPI_Win_allocate.
enum class Memory { heap, mpi, device };

/// One row of a table, as one rank sees it.
struct Setup {
  /// Whether every message is written before it is sent, and read after it has arrived.
  [[nodiscard]] bool touches() const { return touched || validate; }

  int rank;
  int ranks;
  int size;  ///< The row: bytes, entries in a queue, a cube's side, threads or a vector's rows.
  int window;
  bool validate;
  bool touched = false;
  Offsets offsets{};
  Memory memory = Memory::heap;
};

/// The communication that is timed. All ranks step together.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void step() = 0;
  /// A rank that does not is spared the steps.
  [[nodiscard]] virtual bool takes_part() const { return true; }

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

inline constexpr Repeats many{100, 10000};
inline constexpr Repeats some{10, 1000};
inline constexpr Repeats few{10, 100};
inline constexpr Repeats fewest{2, 20};

enum class Axis { bytes, depth, side, none, threads, rows };
enum class Ranks { two, even, several, any };
enum class Device { refused, allowed, needed };

struct Benchmark {
  std::string name;
  std::string title;
  Axis axis;
  Ranks ranks;
  Repeats small;  ///< Up to a size of 8192.
  Repeats large;
  std::vector<Metric> metrics;
  std::unique_ptr<Kernel> (*prepare)(const Setup& setup);
  int alignment = 1;  ///< That its buffers need.
  bool touched = false;
  bool uses_files = false;
  bool once = false;  ///< Its figure is of one step with no warm-up, so it needs a job of its own.
  Device device = Device::refused;  ///< The option --device.
};

/// Lets all take --device but for those that are named.
inline std::vector<Benchmark> allowing_device(std::vector<Benchmark> all,
                                              const std::vector<std::string_view>& except) {
  for (Benchmark& benchmark : all) {
    if (std::ranges::count(except, benchmark.name) == 0) benchmark.device = Device::allowed;
  }
  return all;
}

template <class Pattern>
std::unique_ptr<Kernel> prepare(const Setup& setup) {
  return std::make_unique<Pattern>(setup);
}

inline double step_time(const Setup& /*setup*/, double seconds) { return seconds * 1e6; }

std::vector<Benchmark> message_benchmarks();
std::vector<Benchmark> collective_benchmarks();
std::vector<Benchmark> copy_benchmarks();
std::vector<Benchmark> file_benchmarks();
std::vector<Benchmark> grid_benchmarks();
std::vector<Benchmark> one_sided_benchmarks();
std::vector<Benchmark> thread_benchmarks();

}  // namespace bench
