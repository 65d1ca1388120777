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

const std::vector<Benchmark>& all_benchmarks() {
  static const std::vector<Benchmark> all = [] {
    std::vector<Benchmark> joined;
    for (const auto& family :
         {message_benchmarks(), collective_benchmarks(), grid_benchmarks(), thread_benchmarks()}) {
      joined.insert(joined.end(), family.begin(), family.end());
    }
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
  for (const Benchmark& benchmark : all_benchmarks()) names += std::string(benchmark.name) + ", ";
  return names + "all, empty";
}

std::vector<int> parse_rows(Axis axis, const std::string& list, const std::string& option) {
  if (axis == Axis::depth) return expand(list, {option, 1, 1 << 20});
  if (axis == Axis::threads) return expand(list, {option, 1, 256});
  if (axis == Axis::side) return expand(list, {option, 1, 512});
  return expand(list, {option, 0, axis == Axis::bytes ? most : 0});
}

struct Choice {
  std::vector<std::string> words{"all"};  ///< Each is NAME or NAME=LIST.
  std::string sizes = "1:4M";
  std::string depths = "1,16,256,1000,10000";
  std::string sides = "8:64";
};

std::vector<Table> choose(const Choice& choice, int ranks) {
  const std::vector<int> by_axis[] = {parse_rows(Axis::bytes, choice.sizes, "--sizes"),
                                      parse_rows(Axis::depth, choice.depths, "--depths"),
                                      parse_rows(Axis::side, choice.sides, "--sides"),
                                      {0},
                                      {1, 2, 4}};
  std::vector<Table> tables;
  for (const std::string& word : choice.words) {
    const std::string name = word.substr(0, word.find('='));
    const std::size_t before = tables.size();
    for (const Benchmark& benchmark : all_benchmarks()) {
      if (name != benchmark.name && (name != "all" || benchmark.axis == Axis::threads)) continue;
      if (benchmark.axis == Axis::threads && !threads_allowed()) {
        throw CLI::ValidationError("threads needs --thread-multiple, and an MPI that provides it");
      }
      if (const char* need = unmet_need(benchmark.ranks, ranks)) {
        throw CLI::ValidationError(std::string(benchmark.name) + " needs " + need +
                                   ", but the job has " + std::to_string(ranks));
      }
      const std::vector<int>& usual = by_axis[static_cast<int>(benchmark.axis)];
      tables.push_back(
          {&benchmark,
           word == name ? usual : parse_rows(benchmark.axis, word.substr(name.size() + 1), name)});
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
                 known_names() + " (only starts and ends). NAME=LIST gives one its own sizes")
      ->capture_default_str();
  app.add_option("-m,--sizes", choice.sizes, "Bytes: a comma list of N or MIN:MAX, with K, M or G")
      ->capture_default_str();
  app.add_option("-d,--depths", choice.depths, "Queue depths for posted and unexpected, likewise")
      ->capture_default_str();
  app.add_option("--sides", choice.sides, "Points along the cube of face and solver, likewise")
      ->capture_default_str();
  app.add_option("-W,--window", options.window, "Messages in flight for bandwidth and rate")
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
  app.add_flag("--thread-multiple")->description("Ask for MPI_THREAD_MULTIPLE");
  app.add_flag("--placement", options.placement,
               "Time a cache line's trip between two ranks just before and after each row");
  app.add_flag("--json", options.json, "Print one JSON document instead of tables");
  app.add_option("--cues", options.cues,
                 "Run a table each time its number, from 0, comes through the FIFO DIR/RANK")
      ->check(CLI::ExistingDirectory);

  try {
    app.parse(argc, argv);
    options.tables = choose(choice, ranks);
    if (options.placement && ranks != 2) {
      throw CLI::ValidationError("--placement needs exactly 2 ranks, but the job has " +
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
