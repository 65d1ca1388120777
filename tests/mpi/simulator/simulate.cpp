// The benchmark of the MPI layer on the model. All of its figures are simulated.
#include <fmt/core.h>
#include <malloc.h>

#include <random>

#include "lib/base/parse.hpp"
#include "tests/mpi/simulator/cluster.hpp"
#include "tests/mpi/simulator/heap.hpp"
#include "tests/mpi/simulator/planner.hpp"
#include "tests/mpi/simulator/textbook.hpp"
#include "tests/mpi/simulator/timing.hpp"

namespace tagwire::scale {
namespace {

constexpr std::string_view usage =
    R"(usage: simulate judge|check|list|growth [NAMES [RANKS [PER_NODE [BYTES]]]]
       simulate communicators [RANKS [PER_NODE]]

  judge          the library's time, and the best textbook algorithm's if that is less
  check          only the cases where the library takes over 1.3 times that; fails if there are any
  list           the time of each textbook algorithm
  growth         the busiest rank's messages, rounds, bytes and memory
  communicators  the same for making communicators

Each argument is a list with commas, or "all". NAMES are collectives. BYTES is the length of a
rank's longest buffer, in which each part has at least 8. Jobs on one node are left out.
)";

constexpr double allowed_ratio = 1.3;

double in_microseconds(Time time) { return static_cast<double>(time) / microsecond; }

class Arguments {
 public:
  Arguments(int argc, char** argv) : words_(argv + 1, argv + argc) {}

  std::string_view next() { return used_ < words_.size() ? words_[used_++] : "all"; }
  std::vector<std::int64_t> numbers(std::string_view all, std::size_t most) {
    const std::string_view word = next();
    std::vector<std::int64_t> list;
    for (const std::string& item : parse_list(word == "all" ? all : word)) {
      list.push_back(parse_size(item, 1, most));
    }
    return list;
  }
  void end() const {
    if (used_ < words_.size()) throw std::invalid_argument{"there are too many arguments"};
  }

 private:
  std::vector<std::string_view> words_;
  std::size_t used_ = 0;
};

std::vector<Machine> read_machines(Arguments& arguments, std::string_view all_ranks,
                                   std::string_view all_per_node, std::size_t most) {
  const auto sizes = arguments.numbers(all_ranks, most);
  std::vector<Machine> machines;
  for (const int per_node : arguments.numbers(all_per_node, most)) {
    for (const int ranks : sizes) {
      if (ranks > per_node) machines.push_back({ranks, per_node});
    }
  }
  return machines;
}

std::vector<Case> read_cases(Arguments& arguments, std::string_view all_ranks,
                             std::string_view all_per_node, std::string_view all_bytes) {
  std::vector<Collective> collectives;
  if (const std::string_view names = arguments.next(); names == "all") {
    for (std::size_t i = 0; i < collective_names.size(); ++i) collectives.push_back(Collective(i));
  } else {
    for (const std::string& name : parse_list(names)) {
      collectives.push_back(Collective(parse_choice(name, collective_names)));
    }
  }
  const auto machines = read_machines(arguments, all_ranks, all_per_node, 1 << 20);
  const auto sizes = arguments.numbers(all_bytes, std::size_t{1} << 36);
  arguments.end();
  std::vector<Case> cases;
  for (const Collective collective : collectives) {
    for (const Machine& machine : machines) {
      std::int64_t last_bytes = -1;
      for (const std::int64_t size : sizes) {
        const Case given{collective, machine, size};
        if (std::exchange(last_bytes, given.bytes) != given.bytes) cases.push_back(given);
      }
    }
  }
  return cases;
}

std::string row_for(const Case& given) {
  return fmt::format("{:<14} {:>6} {:>8} {:>9}", given.name(), given.machine.ranks,
                     given.machine.per_node, given.bytes);
}

constexpr std::string_view case_heading = "collective      ranks per_node    length";

int judge(std::string_view command, const std::vector<Case>& cases) {
  fmt::print("{} {:>11} {:>11} {:>5}  textbook\n", case_heading, "ours_us", "textbook_us", "ratio");
  int over = 0;
  for (const Case& given : cases) {
    const Time ours = simulate(given.machine, library(given));
    const auto print = [&](const std::string& name, Time time) {
      fmt::print("{} {:>11.1f} {:>11.1f} {:>5.2f}  {}\n", row_for(given), in_microseconds(ours),
                 in_microseconds(time), static_cast<double>(ours) / time, name);
    };
    if (command == "list") {
      for (const Reference& each : references(given)) {
        print(each.name, simulate(given.machine, each.algorithm));
      }
      continue;
    }
    const Time allowed = static_cast<Time>(ours / allowed_ratio);
    const Best best = best_reference(given, command == "check" ? allowed : ours);
    over += best.time < allowed ? 1 : 0;
    if (best.time != never) {
      print(best.name, best.time);
    } else if (command == "judge") {
      fmt::print("{} {:>11.1f} {:>11} {:>5}  none is faster\n", row_for(given),
                 in_microseconds(ours), "-", "-");
    }
  }
  if (command == "list") return 0;
  fmt::print("{} of {} cases take over {} times the best\n", over, cases.size(), allowed_ratio);
  return command == "check" && over > 0 ? 1 : 0;
}

/// Those at the ends of the job, of its halves and of their nodes, and some drawn by lot.
std::vector<int> sample_of(const Machine& machine) {
  std::vector<int> ranks;
  for (const int middle : {0, machine.ranks / 2, machine.ranks - 1}) {
    const int first = machine.node_of(middle) * machine.per_node;
    for (const int rank : {first, first + 1, middle, first + machine.per_node - 1}) {
      ranks.push_back(std::min(rank, machine.ranks - 1));
    }
  }
  std::mt19937 random;
  while (ranks.size() < 32) ranks.push_back(random() % machine.ranks);
  return ranks;
}

/// All ranks are planned and timed, unless that takes a time of the order of their number squared
/// and they are over 4,096. Then a sample is counted, and there is no time.
void print_growth(const Case& given) {
  const Machine& machine = given.machine;
  Load load;
  Footprint most;
  const auto count = [&](int rank, Trace& trace) {
    const Footprint footprint = plan_library(given, rank, trace);
    most.communicators = std::max(most.communicators, footprint.communicators);
    most.schedule = std::max(most.schedule, footprint.schedule);
    load.raise_to(Load{trace});
  };
  std::vector<std::size_t> steps;
  for (const int rank : sample_of(machine)) {
    Trace trace;
    count(rank, trace);
    steps.push_back(trace.steps.size());
  }
  std::ranges::sort(steps);
  const bool all = machine.ranks <= 4096 ||
                   (given.collective < Collective::allgather && steps[steps.size() / 2] <= 300);
  const std::string time =
      all ? fmt::format("{:.1f}", in_microseconds(simulate(machine, count))) : "-";
  fmt::print("{} {:>8} {:>6} {:>10} {:>10} {:>6} {:>11}\n", row_for(given), load.messages,
             load.rounds, load.bytes, most.schedule, most.communicators, time);
}

/// The memory is the mean of what each rank holds for the new communicator.
void print_creation(const Machine& machine, std::string_view name,
                    const std::function<void(Rank, MPI_Comm*)>& create) {
  Cluster cluster{NodeLayout::blocks(machine.ranks, machine.per_node)};
  std::int64_t held = 0;
  const std::string fault = cluster.run([&](Rank rank) {
    MPI_Comm comm = MPI_COMM_NULL;
    create(rank, &comm);
    const std::int64_t before = heap::bytes();
    if (MPI_Comm_free(&comm) != MPI_SUCCESS) abort();
    held += before - heap::bytes();
  });
  if (!fault.empty()) throw std::logic_error{fault};
  Traffic most;
  for (Rank rank = 0; rank < machine.ranks; ++rank) {
    most.messages = std::max(most.messages, cluster.traffic(rank).messages);
    most.bytes = std::max(most.bytes, cluster.traffic(rank).bytes);
  }
  fmt::print("{:<14} {:>6} {:>8} {:>8} {:>10} {:>10}\n", name, machine.ranks, machine.per_node,
             most.messages, most.bytes, held / machine.ranks);
}

void print_creations(const std::vector<Machine>& machines) {
  fmt::print("call            ranks per_node messages      bytes     memory\n");
  for (const Machine& machine : machines) {
    print_creation(machine, "dup",
                   [](Rank, MPI_Comm* comm) { MPI_Comm_dup(MPI_COMM_WORLD, comm); });
    print_creation(machine, "cart_create", [&](Rank, MPI_Comm* comm) {
      const std::array<int, 2> periods{};
      std::array<int, 2> lengths{};
      MPI_Dims_create(machine.ranks, 2, lengths.data());
      MPI_Cart_create(MPI_COMM_WORLD, 2, lengths.data(), periods.data(), 0, comm);
    });
    print_creation(machine, "split", [](Rank rank, MPI_Comm* comm) {
      MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, comm);
    });
  }
}

int run_command(Arguments arguments) {
  const std::string_view command = arguments.next();
  if (command == "judge" || command == "check" || command == "list") {
    return judge(command, read_cases(arguments, "16,24,100,256,1000,4096", "1,16,64",
                                     "8,64,512,4K,32K,256K,2M,16M,64M"));
  }
  if (command == "growth") {
    const auto cases = read_cases(arguments, "64,256,1024,4096,16384,100000", "32", "8,1M");
    fmt::print("{} messages rounds      bytes     memory  world     time_us\n", case_heading);
    std::ranges::for_each(cases, print_growth);
    return 0;
  }
  if (command != "communicators") throw std::invalid_argument{"expected a command"};
  const auto machines = read_machines(arguments, "64,256,1024,4096", "32", 4096);
  arguments.end();
  print_creations(machines);
  return 0;
}

}  // namespace
}  // namespace tagwire::scale

int main(int argc, char** argv) try {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  // Each rank's plan then reuses the pages of the last.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  return tagwire::scale::run_command({argc, argv});
} catch (const std::invalid_argument& error) {
  fmt::print(stderr, "simulate: {}\n\n{}", error.what(), tagwire::scale::usage);
  return 2;
} catch (const std::exception& error) {
  fmt::print(stderr, "simulate: {}\n", error.what());
  return 1;
}
