#include "tools/run/options.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cstdio>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "lib/topology/cpu_list.hpp"
#include "tools/run/arguments.hpp"
#include "tools/run/preload.hpp"
#include "tools/run/sharing.hpp"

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

class Help : public CLI::Formatter {
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: tagwire-run [OPTIONS] [--] PROGRAM [ARG...] [: [OPTIONS] PROGRAM [ARG...]]...\n";
  }
};

/// One program of the command line, with the options that are its own.
struct Part {
  Demand demand;
  Program program;                         ///< With the variables of -x.
  std::vector<std::string> own_variables;  ///< Of -env, which no later part inherits.
};

/// Options of the whole job whose effect depends on one another.
struct Choices {
  std::optional<Mapping> mapping;
  std::optional<Ranking> ranking;
  std::optional<Placement::Level> binding;
  int per_node = 0;
  int per_socket = 0;
  int cpus_per_rank = 0;
  bool hwthreads = false;
  std::string rank_file;
  bool mpich_hosts = false;  ///< Hosts were given in MPICH's words, and get its treatment.
  bool whole_environment = false;
  std::vector<std::string> variables;  ///< Of -genv.
  std::vector<std::string> mca_names;
  std::vector<std::string> unset_variables;
  bool with_ft = false;
  bool mpich_abi = false;
  bool shared_heap = false;
  bool quiet = false;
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

/// `text` is NAME=VALUE, or the NAME of one of our own variables.
void add_variable(std::vector<std::string>& variables, const std::string& text, Choices& choices) {
  if (text.empty() || text.front() == '=') throw std::invalid_argument("a variable needs a name");
  if (text.find('=') != std::string::npos) {
    variables.push_back(text);
  } else if (const char* value = std::getenv(text.c_str())) {
    variables.push_back(text + '=' + value);
  } else {
    choices.unset_variables.push_back(text);
  }
}

Rank reader_in(const std::string& text) {
  if (lowered(text) == "none") return no_rank;
  if (lowered(text) == "all") return control::all_ranks;
  const auto rank = whole_number<Rank>(text);
  if (!rank || *rank < 0) refuse("'{}' is not a rank, all or none", text);
  return *rank;
}

bool asks_for_ulfm(const std::string& text) {
  const auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, lowered(text)) > 0;
  };
  if (is_among({"ulfm", "mpi", "yes", "true", "1"})) return true;
  if (!is_among({"no", "false", "0"})) refuse("expected ulfm, mpi or no, not '{}'", text);
  return false;
}

/// "DIR", and after a colon "nocopy", "nojobid" or both.
void choose_output_files(std::string directory, Options& options) {
  const auto take_modifier = [&](std::string_view name) {
    const std::size_t at = directory.find_last_of(":,");
    if (at == std::string::npos || lowered(directory.substr(at + 1)) != name) return false;
    directory.erase(at);
    return true;
  };
  options.output_only_to_files = take_modifier("nocopy");
  options.output_has_job_number = !take_modifier("nojobid");
  if (take_modifier("nocopy")) options.output_only_to_files = true;
  if (directory.empty()) refuse("the directory needs a name");
  options.output_directory = directory;
}

void add_program_options(CLI::App& app, Part& part, Choices& choices) {
  add_number(
      app, "-n,--np,-c", 1, most_ranks, [&](int ranks) { part.demand.ranks = ranks; },
      "The number of ranks (also -np). The default is one for each slot, or each core here")
      ->type_name("N");
  add_parsed(
      app, "--host,-H", "A,B:4", [&](auto& list) { add_host_list(part.demand.hosts, list); },
      "Hosts, each with its number of slots");
  add_parsed(
      app, "--hostfile,--machinefile", "FILE",
      [&](auto& path) { add_host_file(part.demand.hosts, path); },
      "A file with a host on each line");
  add_parsed(
      app, "-x", "NAME[=VALUE]",
      [&](auto& text) { add_variable(part.program.variables, text, choices); },
      "Pass a variable to the ranks");
  app.add_option("--wdir,--wd", part.program.directory, "The ranks' working directory")
      ->type_name("DIR");
}

void add_placement_options(CLI::App& app, Options& options, Choices& choices) {
  const auto add_count = [&](const std::string& names, int& count, const std::string& help) {
    add_number(
        app, names, 1, most_ranks, [&count](int given) { count = given; }, help)
        ->type_name("N");
  };
  add_parsed(
      app, "--map-by", "HOW", [&](auto& text) { choices.mapping = Mapping::parse(text); },
      "Fill each host in turn (slot, the default), also taking its parts in turn (socket, numa, "
      "l3cache, l2cache, core, hwthread), deal ranks out (node), or put N on each host or part "
      "(ppr:N:node, ppr:N:socket). Add :PE=N for N cores a rank");
  add_count("-N,--npernode", choices.per_node, "Ranks on each host");
  add_count("--npersocket", choices.per_socket, "Ranks on each socket");
  add_count("--cpus-per-proc,--cpus-per-rank", choices.cpus_per_rank, "The same as :PE=N");
  add_parsed(
      app, "--rank-by", "HOW", [&](auto& text) { choices.ranking = Ranking::parse(text); },
      "Number the ranks host by host (slot), across the hosts (node), in the order of their cores "
      "(core), or taking a host's parts in turn (socket, numa, l3cache, l2cache)");
  add_parsed(
      app, "--bind-to", "WHAT", [&](auto& text) { choices.binding = parse_binding(text); },
      "core (the default), hwthread, l2cache, l3cache, numa, socket or none");
  app.add_option("--rankfile,--rf", choices.rank_file,
                 "Place each rank by a line such as 'rank 0=node1 slot=1:0-2'")
      ->type_name("FILE");
  add_parsed(
      app, "--cpu-set,--cpu-list", "0,2-3",
      [&](auto& text) {
        const CpuList well_formed{text};
        options.cpu_set = text;
      },
      "Use only these cores of each host, by their logical numbers");
  app.add_flag("--use-hwthread-cpus", choices.hwthreads, "Count each hardware thread as a core");
}

void add_mpich_options(CLI::App& app, Part& part, Choices& choices) {
  const std::string group = "MPICH's options, usually written with one dash";
  const auto add_hosts = [&](auto add) {
    return [&part, &choices, add](const std::string& text) {
      add(part.demand.hosts, text);
      choices.mpich_hosts = choices.whole_environment = true;
    };
  };
  const auto add_variables = [&](const std::string& name, std::vector<std::string>& variables,
                                 const std::string& whose) {
    const auto add = [&variables, &choices](const std::string& text) {
      add_variable(variables, text, choices);
    };
    add_parsed(app, name, name_and_value, add, "Set a variable for " + whose)->group(group);
    add_parsed(
        app, name + "list", "A,B",
        [add](auto& list) { std::ranges::for_each(parse_list(list), add); },
        "Pass variables to " + whose)
        ->group(group);
  };
  add_parsed(app, "--hosts", "A,B:4", add_hosts(add_host_list),
             "Like --host, but ranks past the slots go round again, and all variables are passed")
      ->group(group);
  add_parsed(app, "-f", "FILE", add_hosts(add_host_file), "The same from a file")->group(group);
  add_number(
      app, "--ppn", 1, most_ranks,
      [&](int ranks) {
        choices.per_node = ranks;
        choices.mpich_hosts = true;
      },
      "Ranks on each host in each round")
      ->type_name("N")
      ->group(group);
  add_variables("--genv", choices.variables, "all programs");
  add_variables("--env", part.own_variables, "this program");
  app.add_flag("--genvall,--envall", choices.whole_environment, "Pass all variables")->group(group);
}

void add_job_options(CLI::App& app, Options& options, Choices& choices) {
  add_parsed(
      app, "--stdin", "RANK", [&](auto& text) { options.first_job.input_rank = reader_in(text); },
      "Who reads standard input: a rank (default 0), all or none");
  add_parsed(
      app, "--output-filename", "DIR", [&](auto& text) { choose_output_files(text, options); },
      "Also write DIR/1/rank.N/stdout and stderr; with DIR:nocopy, only those");
  app.add_flag("--tag-output", options.tag_output, "Start each line with its rank and stream");
  app.add_flag("--explain,--report-bindings,--display-map", options.explain,
               "Print each rank's binding, its transports and its way to each peer");
  app.add_option_function<std::string>(
         "--abi", [&](const std::string& abi) { choices.mpich_abi = abi == "mpich"; },
         "The MPI binary interface that the programs were built for (default standard)")
      ->check(CLI::IsMember({"standard", "mpich"}));
  app.add_flag("--shared-heap", choices.shared_heap,
               "Put malloc's large blocks where the node's ranks can map them");
  app.add_flag("--keep-going", options.keep_going, "Let the other ranks go on when one dies");
  add_parsed(
      app, "--with-ft", "ulfm", [&](auto& text) { choices.with_ft = asks_for_ulfm(text); },
      "Open MPI's name for --keep-going");
  add_number(
      app, "--universe-size,--usize", 1, most_ranks,
      [&](int ranks) {
        choices.variables.push_back(fmt::format("TAGWIRE_UNIVERSE_SIZE={}", ranks));
      },
      "MPI_UNIVERSE_SIZE. The default is the hosts' slots, or the cores here")
      ->type_name("N");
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
  add_number(
      app, "--fan-out", 2, most_ranks, [&](int hosts) { options.fan_out = hosts; },
      "How many other hosts each host starts and relays for (default 32)")
      ->type_name("N");
  app.add_flag("--oversubscribe,--allow-run-as-root")
      ->description("Accepted, as mpirun needs them; both are always allowed");
  add_parsed(
      app, "--mca,--gmca,--omca,--prtemca,--pmixmca", name_and_value,
      [&](auto& text) { choices.mca_names.push_back(text.substr(0, text.find('='))); },
      "Ignored, with a note");
  app.add_flag("-q,--quiet", choices.quiet, "Leave out the notes on ignored options");
}

/// Takes one part off the front, and the ':' that follows it.
Part take_part(std::span<char*>& arguments, Options& options, Choices& choices) {
  Part part;
  CLI::App app("Runs programs as the ranks of one job.", "tagwire-run");
  app.formatter(std::make_shared<Help>());
  app.set_version_flag("-V,--version", "tagwire-run " TAGWIRE_VERSION);
  add_program_options(app, part, choices);
  add_placement_options(app, options, choices);
  add_job_options(app, options, choices);
  add_mpich_options(app, part, choices);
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

void refuse_contradictions(const Choices& choices) {
  const Mapping mapping = choices.mapping.value_or(Mapping{});
  const int counts = (mapping.per_part != 0) + (choices.per_node != 0) + (choices.per_socket != 0);
  if (counts > 1) refuse("give only one of -N, -ppn, --npersocket and --map-by ppr");
  if (!choices.rank_file.empty() &&
      (counts > 0 || choices.mapping || choices.ranking || choices.cpus_per_rank != 0)) {
    refuse("--rankfile places every rank, so leave out --map-by, --rank-by, -N and the like");
  }
}

/// Sets the rules within a host, and returns those between hosts.
Layout settle_placement(const Choices& choices, Placement::Rules& rules) {
  refuse_contradictions(choices);
  Mapping mapping = choices.mapping.value_or(Mapping{});
  if (choices.per_socket != 0) {
    mapping.per_part = choices.per_socket;
    mapping.spread = Placement::Level::package;
  }
  Layout layout{{mapping.by_node, choices.mpich_hosts, choices.ranking},
                choices.per_node,
                {},
                choices.rank_file};
  if (mapping.per_part != 0) {
    layout.slot_limit = choices.per_socket != 0 ? fmt::format("--npersocket {}", mapping.per_part)
                                                : fmt::format("--map-by ppr:{}", mapping.per_part);
    if (mapping.spread == Placement::Level::node)
      layout.per_node = std::exchange(mapping.per_part, 0);
  } else if (choices.per_node != 0 && !choices.mpich_hosts) {
    layout.slot_limit = fmt::format("-N {}", choices.per_node);
  }
  rules.spread = mapping.spread;
  rules.per_part = mapping.per_part;
  rules.ranking = choices.ranking.value_or(Ranking{}).within_host;
  rules.cpu =
      choices.hwthreads || mapping.hwthreads ? Placement::Level::hwthread : Placement::Level::core;
  rules.binding = choices.binding.value_or(rules.cpu);
  rules.cpus = choices.cpus_per_rank != 0 ? choices.cpus_per_rank : mapping.cpus;
  return layout;
}

/// All but those that describe this host or this login.
std::vector<std::string> portable_environment() {
  std::vector<std::string> variables;
  for (char** it = environ; *it != nullptr; ++it) {
    const std::string_view variable = *it;
    const auto opens = [&](const char* start) { return variable.starts_with(start); };
    if (variable.find('=') != std::string_view::npos &&
        std::ranges::none_of(std::array{"HOST=", "HOSTNAME=", "DISPLAY=", "SSH_"}, opens)) {
      variables.emplace_back(variable);
    }
  }
  return variables;
}

/// The -x and the directory of the first part hold for all. A later variable replaces an earlier.
void collect_programs(std::span<const Part> parts, const Choices& choices, Options& options) {
  const Program& first = parts.front().program;
  for (const Part& part : parts) {
    Program& program = options.first_job.programs.emplace_back();
    program.command = part.program.command;
    program.directory = part.program.directory.empty() ? first.directory : part.program.directory;
    // srun passes the environment by itself, and knows what differs between nodes.
    if (choices.whole_environment && !options.allocation.is_slurm()) {
      program.variables = portable_environment();
    }
    const auto add = [&](const std::vector<std::string>& variables) {
      std::ranges::copy(variables, std::back_inserter(program.variables));
    };
    add(choices.variables);
    if (&part != &parts.front()) add(first.variables);
    add(part.program.variables);
    add(part.own_variables);
  }
}

void note_what_is_ignored(const Choices& choices) {
  if (choices.quiet) return;
  if (!choices.mca_names.empty()) {
    fmt::print(stderr,
               "tagwire-run: note: --mca is ignored ({}); tagwire-info lists tagwire's settings\n",
               fmt::join(choices.mca_names, ", "));
  }
  if (!choices.unset_variables.empty()) {
    fmt::print(stderr, "tagwire-run: note: not set, and so not passed to the ranks: {}\n",
               fmt::join(choices.unset_variables, ", "));
  }
}

}  // namespace

std::variant<Options, int> parse_options(std::span<char*> arguments) {
  Options options;
  options.first_job.input_rank = 0;
  const auto complain = [](const char* mistake) {
    fmt::print(stderr, "tagwire-run: {}\nTry 'tagwire-run --help'.\n", mistake);
    return usage_status;
  };
  try {
    Choices choices;
    std::vector<Part> parts;
    std::vector<Demand> demands;
    do {
      parts.push_back(take_part(arguments, options, choices));
      demands.push_back(std::move(parts.back().demand));
    } while (!arguments.empty());
    options.keep_going |= choices.with_ft;
    // With this, MPICH's interface reports a death by the error class of ULFM.
    if (choices.with_ft && choices.mpich_abi) {
      choices.variables.insert(choices.variables.begin(), "MPIR_CVAR_ENABLE_FT=1");
    }
    share_out(std::move(demands), settle_placement(choices, options.placement), options);
    if (options.first_job.input_rank >= options.first_job.ranks) {
      refuse("--stdin: a job of {} has no rank {}", options.first_job.ranks,
             options.first_job.input_rank);
    }
    collect_programs(parts, choices, options);
    if (choices.mpich_abi) options.preloads.assign(mpich_preloads.begin(), mpich_preloads.end());
    if (choices.shared_heap) options.preloads.emplace_back(shared_heap_preload);
    note_what_is_ignored(choices);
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
