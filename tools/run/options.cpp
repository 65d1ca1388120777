#include "tools/run/options.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "lib/base/number.hpp"

namespace tagwire::run {
namespace {

constexpr int usage_status = 2;
constexpr int most_ranks = 65536;
constexpr int longest_kill_after = 86400;

/// CLI11 by itself would read 010 as eight.
CLI::Option* add_number(CLI::App& app, const std::string& names, int lowest, int highest,
                        const std::function<void(int)>& store, const std::string& help) {
  const auto convert = [=](const std::string& text) {
    const auto number = whole_number<int>(text);
    if (!number || *number < lowest || *number > highest) {
      throw CLI::ValidationError(
          names.substr(0, names.find(',')),
          fmt::format("'{}' is not a whole number from {} to {}", text, lowest, highest));
    }
    store(*number);
  };
  return app.add_option_function<std::string>(names, convert, help);
}

/// Takes the runner's own arguments off the front, so that no parser ever sees the program's.
std::vector<std::string> take_own_arguments(const CLI::App& app, std::span<char*>& arguments) {
  std::vector<std::string> own;
  const auto take = [&]() -> std::string& {
    own.emplace_back(arguments.front());
    arguments = arguments.subspan(1);
    return own.back();
  };
  while (!arguments.empty() && arguments.front()[0] == '-') {
    std::string& name = take();
    if (name == "--") {
      own.pop_back();
      break;
    }
    if (name == "-np") name = "-n";
    const bool is_long = name.starts_with("--");
    const std::string bare = name.substr(0, is_long ? name.find('=') : 2);
    const CLI::Option* option = app.get_option_no_throw(bare);
    if (option == nullptr) throw CLI::ValidationError(fmt::format("unknown option '{}'", name));
    if (bare == name && option->get_items_expected_min() > 0 && !arguments.empty()) take();
  }
  return own;
}

class Help : public CLI::Formatter {
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: tagwire-run -n N [OPTIONS] [--] PROGRAM [ARG...]\n";
  }
};

}  // namespace

std::variant<Options, int> parse_options(std::span<char*> arguments) {
  Options options;
  CLI::App app("Runs N copies of a program as one job.", "tagwire-run");
  app.formatter(std::make_shared<Help>());
  app.set_version_flag("--version", "tagwire-run " TAGWIRE_VERSION);
  add_number(
      app, "-n,--np", 1, most_ranks, [&](int ranks) { options.ranks = ranks; },
      "The number of ranks (also -np)")
      ->type_name("N");
  app.add_option_function<std::string>(
         "--bind-to",
         [&](const std::string& to) {
           options.binding = to == "core" ? Binding::core : Binding::none;
         },
         "Give each rank a free core (the default), or the whole cpuset")
      ->check(CLI::IsMember({"core", "none"}));
  add_number(
      app, "--kill-after", 0, longest_kill_after,
      [&](int seconds) { options.kill_after = std::chrono::seconds(seconds); },
      "How long ranks may live after SIGINT, SIGTERM or SIGHUP (default 5)")
      ->type_name("SECONDS");
  app.add_flag("--explain", options.explain,
               "Print each rank's binding, its transports and its way to each peer");

  try {
    std::vector<std::string> own = take_own_arguments(app, arguments);
    std::reverse(own.begin(), own.end());  // As CLI11 wants them.
    app.parse(own);
    if (arguments.empty()) throw CLI::ValidationError("no program to run");
    if (options.ranks == 0) throw CLI::ValidationError("give the number of ranks with -n N");
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "tagwire-run: {}\nTry 'tagwire-run --help'.\n", error.what());
    return usage_status;
  }
  options.command.assign(arguments.begin(), arguments.end());
  return options;
}

}  // namespace tagwire::run
