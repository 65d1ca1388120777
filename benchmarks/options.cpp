#include "options.hpp"

#include <mpi.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <limits>
#include <sstream>
#include <string>

namespace bench {
namespace {

constexpr int most = std::numeric_limits<int>::max();

/// Where glibc's malloc starts a large block. Other blocks lie wherever the heap's past has left
/// room, which would differ between the libraries that are compared.
constexpr Offsets malloc_offsets{16, 16};

Benchmark with_touched_data(Benchmark benchmark) {
  benchmark.name.insert(0, "touched-");
  benchmark.title.insert(0, "Touched ");
  benchmark.touched = true;
  return benchmark;
}

const std::vector<Benchmark>& all_benchmarks() {
  static const std::vector<Benchmark> all = [] {
    std::vector<Benchmark> joined;
    for (const auto& family :
         {message_benchmarks(), collective_benchmarks(), grid_benchmarks(), thread_benchmarks()}) {
      joined.insert(joined.end(), family.begin(), family.end());
      for (const Benchmark& benchmark : family) {
        if (benchmark.axis == Axis::bytes && !benchmark.once)
          joined.push_back(with_touched_data(benchmark));
      }
    }
    std::ranges::copy(one_sided_benchmarks(), std::back_inserter(joined));
    std::ranges::copy(file_benchmarks(), std::back_inserter(joined));
    std::ranges::copy(copy_benchmarks(), std::back_inserter(joined));
    return joined;
  }();
  return all;
}

struct Bounds {
  std::string option;
  std::int64_t least;
  std::int64_t most;
};

int parse_number(std::string_view text, const Bounds& bounds) {
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  const std::string_view suffix(end, text.end());
  const int shift = suffix == "K" ? 10 : suffix == "M" ? 20 : suffix == "G" ? 30 : 0;
  const std::int64_t value = std::int64_t{number} << shift;
  if (error != std::errc{} || (shift == 0 && !suffix.empty()) || value < bounds.least ||
      value > bounds.most) {
    throw CLI::ValidationError(bounds.option, "'" + std::string(text) + "' is not a number from " +
                                                  std::to_string(bounds.least) + " to " +
                                                  std::to_string(bounds.most));
  }
  return static_cast<int>(value);
}

/// Expands a comma list of N or MIN:MAX; a range doubles at each step.
std::vector<int> expand(const std::string& list, const Bounds& bounds) {
  std::vector<int> values;
  std::istringstream items(list + ',');
  for (std::string item; std::getline(items, item, ',');) {
    const std::size_t colon = item.find(':');
    const int first = parse_number(item.substr(0, colon), bounds);
    const int last =
        colon == std::string::npos ? first : parse_number(item.substr(colon + 1), bounds);
    if (last < first) throw CLI::ValidationError(bounds.option, "'" + item + "' is an empty range");
    for (std::int64_t value = first; value <= last; value = std::max(2 * value, value + 1)) {
      values.push_back(static_cast<int>(value));
    }
  }
  return values;
}

const char* unmet_need(Ranks need, int ranks) {
  switch (need) {
    case Ranks::two: return ranks == 2 ? nullptr : "exactly 2 ranks";
    case Ranks::even: return ranks % 2 == 0 ? nullptr : "an even number of ranks";
    case Ranks::several: return ranks >= 2 ? nullptr : "at least 2 ranks";
    case Ranks::any: break;
  }
  return nullptr;
}

bool threads_allowed() {
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  return level == MPI_THREAD_MULTIPLE;
}

std::string known_names() {
  std::string names;
  for (const Benchmark& benchmark : all_benchmarks()) names += benchmark.name + ", ";
  return names + "all, touched, files, empty";
}

bool goes_by(const Benchmark& benchmark, const std::string& name) {
  if (benchmark.once) return name == benchmark.name;
  if (name == "touched") return benchmark.touched;
  if (name == "files") return benchmark.uses_files;
  if (name == "all")
    return !benchmark.touched && !benchmark.uses_files && benchmark.axis != Axis::threads;
  return name == benchmark.name;
}

/// From the @SEND+RECEIVE at the end of `word`, if it has one.
Offsets parse_offsets(const Benchmark& benchmark, std::string_view word) {
  const std::size_t at = word.find('@');
  if (at == std::string_view::npos) return benchmark.touched ? malloc_offsets : Offsets{};
  if (benchmark.uses_files || (benchmark.axis != Axis::bytes && benchmark.axis != Axis::rows)) {
    throw CLI::ValidationError(benchmark.name + " takes no offsets");
  }
  const std::size_t plus = word.find('+', at);
  if (plus == std::string_view::npos) {
    throw CLI::ValidationError(benchmark.name, "offsets are written @SEND+RECEIVE");
  }
  const Bounds bounds{benchmark.name, 0, 4095};
  const Offsets offsets{parse_number(word.substr(at + 1, plus - at - 1), bounds),
                        parse_number(word.substr(plus + 1), bounds)};
  if (offsets.send % benchmark.alignment != 0 || offsets.receive % benchmark.alignment != 0) {
    throw CLI::ValidationError(
        benchmark.name, "offsets must be multiples of " + std::to_string(benchmark.alignment));
  }
  return offsets;
}

std::vector<int> parse_rows(Axis axis, const std::string& list, const std::string& option) {
  if (axis == Axis::depth || axis == Axis::rows) return expand(list, {option, 1, 1 << 20});
  if (axis == Axis::threads) return expand(list, {option, 1, 256});
  if (axis == Axis::side) return expand(list, {option, 1, 512});
  return expand(list, {option, 0, axis == Axis::bytes ? most : 0});
}

struct Choice {
  std::vector<std::string> words{"all"};  ///< Each is NAME[=LIST][@SEND+RECEIVE].
  std::string sizes = "1:4M";
  std::string depths = "1,16,256,1000,10000";
  std::string sides = "8:64";
};

std::vector<Table> choose(const Choice& choice, int ranks, bool device) {
  const std::vector<int> by_axis[] = {parse_rows(Axis::bytes, choice.sizes, "--sizes"),
                                      parse_rows(Axis::depth, choice.depths, "--depths"),
                                      parse_rows(Axis::side, choice.sides, "--sides"),
                                      {0},
                                      {1, 2, 4},
                                      {200, 20000}};
  std::vector<Table> tables;
  for (const std::string& whole : choice.words) {
    const std::string word = whole.substr(0, whole.find('@'));
    const std::string name = word.substr(0, word.find('='));
    const std::size_t before = tables.size();
    for (const Benchmark& benchmark : all_benchmarks()) {
      if (!goes_by(benchmark, name)) continue;
      if (benchmark.device == (device ? Device::refused : Device::needed)) {
        if (name == "all" || name == "touched") continue;
        throw CLI::ValidationError(name +
                                   (device ? " cannot run with --device" : " needs --device"));
      }
      if (benchmark.axis == Axis::threads && !threads_allowed()) {
        throw CLI::ValidationError("threads needs --thread-multiple, and an MPI that provides it");
      }
      if (const char* need = unmet_need(benchmark.ranks, ranks)) {
        throw CLI::ValidationError(benchmark.name + " needs " + need + ", but the job has " +
                                   std::to_string(ranks));
      }
      const std::vector<int>& usual = by_axis[static_cast<int>(benchmark.axis)];
      tables.push_back(
          {&benchmark,
           word == name ? usual : parse_rows(benchmark.axis, word.substr(name.size() + 1), name),
           parse_offsets(benchmark, whole)});
    }
    if (tables.size() == before && name != "empty") {
      throw CLI::ValidationError("'" + name + "' is not one of " + known_names());
    }
  }
  return tables;
}

}  // namespace

std::variant<Options, ExitStatus> parse_options(int argc, char** argv, int ranks, bool speaks) {
  Options options;
  Choice choice;
  CLI::App app("Measures an MPI library. Example: tagwire-run -n 2 tagwire-bench latency -m 8:64K",
               "tagwire-bench");
  app.add_option("benchmarks", choice.words,
                 known_names() +
                     " (only starts and ends). NAME=LIST gives one its own sizes, "
                     "and @SEND+RECEIVE after that starts its buffers so many bytes into a page")
      ->capture_default_str();
  app.add_option("-m,--sizes", choice.sizes, "Bytes: a comma list of N or MIN:MAX, with K, M or G")
      ->capture_default_str();
  app.add_option("-d,--depths", choice.depths, "Queue depths for posted and unexpected, likewise")
      ->capture_default_str();
  app.add_option("--sides", choice.sides,
                 "Points along the cube of face, solver and arrays, likewise")
      ->capture_default_str();
  app.add_option("-W,--window", options.window, "Messages in flight for bandwidth and the rates")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  auto* iterations = app.add_option("-i,--iterations", options.iterations, "Timed steps per row")
                         ->check(CLI::Range(1, most));
  app.add_option("-x,--warmup", options.warmup, "Untimed steps before them")
      ->check(CLI::Range(0, most));
  app.add_option("-t,--seconds", options.seconds, "Time each row for at least this long instead")
      ->check(CLI::Range(0.001, 3600.0))
      ->excludes(iterations);
  app.add_flag("-c,--validate", options.validate, "Check every byte; the times include the checks");
  app.add_flag("--device", options.device, "Put the buffers in the memory of a CUDA device");
  app.add_flag("--thread-multiple")->description("Ask for MPI_THREAD_MULTIPLE");
  app.add_flag("--placement", options.placement,
               "Time a cache line's trip between two ranks just before and after each row");
  app.add_flag("--json", options.json, "Print one JSON document instead of tables");
  app.add_option("--cues", options.cues,
                 "Run a table each time its number, from 0, comes through the FIFO DIR/RANK")
      ->check(CLI::ExistingDirectory);
#ifdef WITH_CHECK
  auto* check =
      app.add_flag("--check", options.check,
                   "Instead validate and time every transport and protocol, within --seconds or 50")
          ->excludes("benchmarks", "--json", "--device", "--cues", "--sizes");
  app.add_option("--report", options.report, "Where --check writes its report")
      ->needs(check)
      ->capture_default_str();
#endif

  try {
    app.parse(argc, argv);
    if (!options.check) options.tables = choose(choice, ranks, options.device);
    if ((options.placement || options.check) && ranks != 2) {
      throw CLI::ValidationError(std::string{options.check ? "--check" : "--placement"} +
                                 " needs exactly 2 ranks, but the job has " +
                                 std::to_string(ranks));
    }
  } catch (const CLI::ParseError& error) {
    std::ostringstream unheard;
    const int status = speaks ? app.exit(error) : app.exit(error, unheard, unheard);
    return ExitStatus{status == 0 ? 0 : 2};
  }
  return options;
}

}  // namespace bench
