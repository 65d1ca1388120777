#include "tools/run/options.hpp"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <map>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "tools/run/mapping.hpp"

namespace tagwire::run {
namespace {

constexpr int usage_status = 2;
constexpr int longest_wait = 86400;

/// Help or the version has been printed.
struct Served {
  int status;
};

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
    if (name == "--") break;
    // mpirun's users write long options with one dash too.
    if (name.size() > 2 && app.get_option_no_throw('-' + name) != nullptr) name.insert(0, 1, '-');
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
    return "Usage: tagwire-run [OPTIONS] [--] PROGRAM [ARG...] [: [OPTIONS] PROGRAM [ARG...]]...\n";
  }
};

/// One program of the command line, with the options that are its own.
struct Part {
  Rank ranks = 0;
  Hosts hosts;
  Program program;
};

/// `parse` is called for each use of the option. It throws std::invalid_argument.
CLI::Option* add_parsed(CLI::App& app, const std::string& names, const std::string& type,
                        const std::function<void(const std::string&)>& parse,
                        const std::string& help) {
  const auto each = [=](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      try {
        parse(text);
      } catch (const std::invalid_argument& mistake) {
        throw CLI::ValidationError(names.substr(0, names.find(',')), mistake.what());
      }
    }
  };
  return app.add_option_function<std::vector<std::string>>(names, each, help)
      ->allow_extra_args(false)
      ->type_name(type);
}

Duration seconds_in(const std::string& text) {
  try {
    return parse_seconds(text);
  } catch (const std::invalid_argument& expected) {
    throw std::invalid_argument(fmt::format("'{}' is not {}", text, expected.what()));
  }
}

std::string variable_for(const std::string& text) {
  if (text.empty() || text.front() == '=') throw std::invalid_argument("a variable needs a name");
  if (text.find('=') != std::string::npos) return text;
  if (const char* value = std::getenv(text.c_str())) return text + '=' + value;
  throw std::invalid_argument(text + " is not set");
}

void add_program_options(CLI::App& app, Part& part) {
  add_number(
      app, "-n,--np", 1, most_ranks, [&](int ranks) { part.ranks = ranks; },
      "The number of ranks (also -np)")
      ->type_name("N");
  add_parsed(
      app, "--host,-H", "A,B:4", [&](auto& list) { add_host_list(part.hosts, list); },
      "Hosts, each with its number of slots");
  add_parsed(
      app, "--hostfile,--machinefile", "FILE", [&](auto& path) { add_host_file(part.hosts, path); },
      "A file with a host on each line");
  add_parsed(
      app, "-x", "NAME[=VALUE]",
      [&](auto& text) { part.program.variables.push_back(variable_for(text)); },
      "Pass a variable to the ranks");
  app.add_option("--wdir,--wd", part.program.directory, "The ranks' working directory")
      ->type_name("DIR");
}

void add_job_options(CLI::App& app, Options& options, Mapping& mapping) {
  add_parsed(
      app, "--map-by", "HOW", [&](auto& text) { mapping = Mapping::parse(text); },
      "Fill each host in turn (slot, the default), also taking its sockets or NUMA nodes in turn "
      "(socket, numa), deal ranks out (node), or ppr:N:node. Add :PE=N for N cores a rank");
  add_parsed(
      app, "--bind-to", "WHAT",
      [&](auto& text) { options.placement.binding = parse_binding(text); },
      "core (the default), hwthread, numa, socket or none");
  app.add_flag("--tag-output", options.tag_output, "Start each line with its rank and stream");
  app.add_flag("--explain,--report-bindings", options.explain,
               "Print each rank's binding, its transports and its way to each peer");
  app.add_flag("--keep-going", options.keep_going, "Let the other ranks go on when one dies");
  app.add_option_function<std::string>(
         "--on-deadlock", [&](const std::string& what) { options.end_on_deadlock = what == "end"; },
         "End a deadlocked job (the default), or keep it for a debugger")
      ->check(CLI::IsMember({"end", "wait"}));
  add_parsed(
      app, "--deadlock-after", "SECONDS",
      [&](auto& text) { options.deadlock_after = seconds_in(text); },
      "How long all ranks must be stuck before they are questioned (default 1)");
  add_parsed(
      app, "--timeout", "SECONDS", [&](auto& text) { options.timeout = seconds_in(text); },
      "After this long, print what each rank is doing and end the job");
  add_number(
      app, "--kill-after", 0, longest_wait,
      [&](int seconds) { options.kill_after = std::chrono::seconds(seconds); },
      "How long ranks may live after SIGINT, SIGTERM or SIGHUP (default 5)")
      ->type_name("SECONDS");
  add_number(
      app, "--host-timeout", 2, longest_wait,
      [&](int seconds) { options.host_timeout = std::chrono::seconds(seconds); },
      "How long another host may be silent (default 30)")
      ->type_name("SECONDS");
  app.add_option("--ssh", options.ssh, "The ssh command, with options of your own")
      ->type_name("COMMAND");
  app.add_flag("--oversubscribe,--allow-run-as-root")
      ->description("Accepted, as mpirun needs them; both are always allowed");
}

/// Takes one part off the front, and the ':' that follows it.
Part take_part(std::span<char*>& arguments, Options& options, Mapping& mapping) {
  Part part;
  CLI::App app("Runs programs as the ranks of one job.", "tagwire-run");
  app.formatter(std::make_shared<Help>());
  app.set_version_flag("--version", "tagwire-run " TAGWIRE_VERSION);
  add_program_options(app, part);
  add_job_options(app, options, mapping);
  std::vector<std::string> own = take_own_arguments(app, arguments);
  const bool literal = !own.empty() && own.back() == "--";
  if (literal) own.pop_back();
  std::reverse(own.begin(), own.end());  // As CLI11 wants them.
  try {
    app.parse(own);
  } catch (const CLI::Success& request) {
    throw Served{app.exit(request)};
  }
  const auto end = literal ? arguments.end() : std::ranges::find(arguments, std::string_view{":"});
  part.program.command.assign(arguments.begin(), end);
  if (part.program.command.empty() || arguments.end() - end == 1) {
    throw CLI::ValidationError("no program to run");
  }
  arguments = {end == arguments.end() ? end : end + 1, arguments.end()};
  return part;
}

/// Parts without hosts of their own share those of the part before.
void share_out(std::span<Part> parts, const Mapping& mapping, Options& options) {
  const bool no_hosts = parts.front().hosts.empty();
  options.allocation = Allocation::from_environment(!no_hosts);
  const Hosts& allocated = options.allocation.hosts();
  if (no_hosts) parts.front().hosts = allocated.empty() ? Hosts{{"localhost", 1}} : allocated;
  if (parts.size() == 1 && parts.front().ranks == 0) {
    if (no_hosts && allocated.empty() && mapping.per_node == 0) {
      throw CLI::ValidationError("give the number of ranks with -n N");
    }
    parts.front().ranks = mapping.capacity(parts.front().hosts);
  }
  std::map<std::string, std::size_t> share_of;
  for (std::uint32_t next = 0; next < parts.size();) {
    const Hosts& hosts = parts[next].hosts;
    std::vector<std::uint32_t> programs;  // Of each rank.
    do {
      programs.insert(programs.end(), std::max(parts[next].ranks, 1), next);
      if (options.ranks + programs.size() > most_ranks) {
        throw CLI::ValidationError(fmt::format("a job has at most {} ranks", most_ranks));
      }
    } while (++next < parts.size() && parts[next].hosts.empty());
    const auto places = mapping.place(static_cast<Rank>(programs.size()), hosts);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const std::string& name = hosts[places[i]].name;
      const std::string host = options.allocation.destination(name);
      const auto [share, is_new] = share_of.try_emplace(host, options.shares.size());
      if (is_new) options.shares.push_back({host, {}});
      options.shares[share->second].members.push_back({options.ranks++, programs[i]});
    }
  }
}

/// The variables and the directory of the first part hold for all.
void collect_programs(std::span<const Part> parts, Options& options) {
  for (const Part& part : parts) {
    Program& program = options.programs.emplace_back(parts.front().program);
    program.command = part.program.command;
    if (&part == &parts.front()) continue;
    std::ranges::copy(part.program.variables, std::back_inserter(program.variables));
    if (!part.program.directory.empty()) program.directory = part.program.directory;
  }
}

}  // namespace

std::variant<Options, int> parse_options(std::span<char*> arguments) {
  Options options;
  const auto complain = [](const char* mistake) {
    fmt::print(stderr, "tagwire-run: {}\nTry 'tagwire-run --help'.\n", mistake);
    return usage_status;
  };
  try {
    Mapping mapping;
    std::vector<Part> parts;
    do {
      parts.push_back(take_part(arguments, options, mapping));
    } while (!arguments.empty());
    options.placement.spread = mapping.spread;
    options.placement.cores = mapping.cores;
    share_out(parts, mapping, options);
    collect_programs(parts, options);
  } catch (const Served& served) {
    return served.status;
  } catch (const CLI::ParseError& error) {
    return complain(error.what());
  } catch (const std::invalid_argument& error) {
    return complain(error.what());
  }
  return options;
}

}  // namespace tagwire::run
