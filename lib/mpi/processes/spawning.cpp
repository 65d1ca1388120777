// Spawning. The root opens a port and has the launcher start a job, which is given the port's name
// and connects to it as it starts MPI.
#include <algorithm>

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "lib/bootstrap/spawn_request.hpp"
#include "lib/mpi/binding_support.hpp"
#include "lib/mpi/environment/error_handler.hpp"
#include "lib/mpi/processes/port.hpp"
#include "lib/mpi/processes/processes.hpp"
#include "lib/runtime/launcher_line.hpp"
#include "lib/runtime/strangers.hpp"

namespace tagwire::mpi {
namespace {

using SpawnProgram = control::SpawnRequest::Part;

/// Stale once the program has freed it.
constinit std::optional<MPI_Comm> parent_handle;
thread_local int errcodes_written = 0;

/// The values of the key mpi_initial_errhandler.
constexpr std::array<std::string_view, 3> initial_handlers{"mpi_errors_are_fatal",
                                                           "mpi_errors_abort", "mpi_errors_return"};

/// As MPI_Comm_spawn_multiple has them. Only the root's count.
struct SpawnArguments {
  int count;
  const char* const* commands;
  char** const* argvs;
  const int* maxprocs;
  const MPI_Info* infos;
};

/// How many processes of one program the root has asked for, and how many are to start.
struct ProcessCount {
  int wanted;
  int granted;
};

/// The largest number up to `most` that the key "soft" allows, or a negative one. Throws
/// std::invalid_argument.
int largest_soft_count(std::string_view list, int most) {
  std::int64_t largest = -1;
  for (const std::string& triplet : parse_list(list)) {
    std::vector<std::int64_t> numbers;
    const std::vector<std::string> parts = split_at(':', triplet);
    for (const std::string& part : parts) {
      if (const std::optional<int> number = whole_number<int>(trimmed(part)))
        numbers.push_back(*number);
    }
    const std::int64_t step = numbers.size() == 3 ? numbers[2] : 1;
    if (numbers.size() != parts.size() || numbers.size() > 3 || step == 0)
      throw std::invalid_argument("a comma list of numbers, FIRST:LAST or FIRST:LAST:STEP");
    const std::int64_t first = numbers[0];
    const std::int64_t last = numbers.size() > 1 ? numbers[1] : first;
    const std::int64_t top = std::min<std::int64_t>(most, step > 0 ? last : first);
    const std::int64_t stride = std::abs(step);
    const std::int64_t found = top - ((top - first) % stride + stride) % stride;
    if (found >= (step > 0 ? first : last)) largest = std::max(largest, found);
  }
  return static_cast<int>(largest);
}

/// What the root makes of its arguments.
class SpawnOrder {
 public:
  /// Gives a ProcessCount for each program.
  Note read(const SpawnArguments& given) {
    if (given.count < 1)
      return Note::failure(MPI_ERR_ARG, fmt::format("count {} is not positive", given.count));
    if (given.commands == nullptr || given.maxprocs == nullptr || given.infos == nullptr)
      return Note::failure(MPI_ERR_ARG, "an array of commands, maxprocs or info is a null pointer");
    Note counts;
    std::int64_t total = 0;
    for (int i = 0; i < given.count; ++i) {
      char** argv = given.argvs != MPI_ARGVS_NULL ? given.argvs[i] : MPI_ARGV_NULL;
      if (Note fault = add(given.commands[i], argv, given.maxprocs[i], given.infos[i]); !fault.ok())
        return fault;
      if ((total += given.maxprocs[i]) > INT_MAX)
        return Note::failure(MPI_ERR_ARG, "the sum of maxprocs is too large");
      append(counts.bytes, bytes_of(ProcessCount{given.maxprocs[i], programs_.back().count}));
    }
    return counts;
  }

  /// Starts the job, and returns once it has connected. Throws Error.
  [[nodiscard]] Socket carry_out() const;

 private:
  Note add(const char* command, char** argv, int maxprocs, MPI_Info info) {
    if (command == nullptr || *command == '\0')
      return Note::failure(MPI_ERR_ARG, "the command is empty or a null pointer");
    if (maxprocs < 0)
      return Note::failure(MPI_ERR_ARG, fmt::format("maxprocs {} is negative", maxprocs));
    const std::optional<Info> hints = find_hints(info);
    if (!hints) return Note::failure(MPI_ERR_INFO, "the info handle is invalid or has been freed");
    SpawnProgram& program = programs_.emplace_back();
    program.command = {command};
    for (; argv != MPI_ARGV_NULL && *argv != nullptr; ++argv) program.command.emplace_back(*argv);
    program.count = maxprocs;
    handlers_ += '0';
    for (const auto& [key, value] : hints->entries) {
      try {
        apply_hint(program, key, value);
      } catch (const std::invalid_argument& expected) {
        return Note::failure(MPI_ERR_INFO_VALUE,
                             fmt::format("{}={}: expected {}", key, value, expected.what()));
      }
    }
    return {};
  }

  void apply_hint(SpawnProgram& program, std::string_view key, const std::string& value) {
    if (key == "host" || key == "hosts" || key == "add-host") program.hosts = value;
    if (key == "hostfile" || key == "add-hostfile") program.hostfile = value;
    if (key == "wdir") program.directory = value;
    if (key == "path") program.path = value;
    if (key == "soft") program.count = largest_soft_count(value, program.count);
    if (key == "mpi_initial_errhandler")
      handlers_.back() = static_cast<char>('0' + parse_choice(value, initial_handlers));
    if (key != "env") return;
    for (const std::string& line : split_at('\n', value)) {
      if (line.empty()) continue;
      if (const std::size_t sign = line.find('='); sign == 0 || sign == std::string::npos)
        throw std::invalid_argument("NAME=value on each line");
      program.variables.push_back(line);
    }
  }

  std::vector<SpawnProgram> programs_;
  std::string handlers_;  ///< For each of those, a digit that indexes initial_handlers.
};

Socket SpawnOrder::carry_out() const {
  for (const SpawnProgram& program : programs_) {
    if (program.count >= 0) continue;
    throw Error(Errc::bad_argument,
                fmt::format("the key soft allows {} no number of processes up to maxprocs",
                            program.command[0]));
  }
  if (std::ranges::count(programs_, 0, &SpawnProgram::count) == std::ssize(programs_))
    throw Error(Errc::bad_argument, "there are no processes to start");
  Port port;
  const std::string value = fmt::format("{} {}", port.name().text(), handlers_);
  const Bytes bytes = std::as_bytes(std::span{value});
  LauncherLine& line = strangers().line();
  control::SpawnRequest request;
  request.parts = programs_;
  request.parent_value.assign(bytes.begin(), bytes.end());
  const std::uint32_t ticket = line.start_spawn(std::move(request));
  std::optional<std::string> failure;
  for (SocketWait wait{forever}; !(failure = line.take_spawn_outcome(ticket));)
    static_cast<void>(wait.nap(line.descriptor(), POLLIN));
  if (!failure->empty()) throw Error(Errc::system, *failure);
  try {
    return port.accept(2 * Settings::from_environment().connect_timeout);
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("{} has started, but not as an MPI program that reaches "
                                          "its parent: {}",
                                          programs_.front().command[0], error.what()));
  }
}

void write_errcodes(int* errcodes, Bytes counts, bool started) {
  if (errcodes == MPI_ERRCODES_IGNORE) return;
  int written = 0;
  while (const std::optional<ProcessCount> count = take<ProcessCount>(counts)) {
    for (int i = 0; i < count->wanted; ++i)
      errcodes[written++] = started && i < count->granted ? MPI_SUCCESS : MPI_ERR_SPAWN;
  }
  errcodes_written = written;
}

int spawn_programs(Call call, const SpawnArguments& given, int root, MPI_Comm comm,
                   MPI_Comm* intercomm, int* errcodes) {
  errcodes_written = 0;
  if (!call.enter_intra(comm) || !call.check_pointer(intercomm, "intercomm")) return call.error();
  *intercomm = MPI_COMM_NULL;
  if (!call.check_rank(root, "root", MPI_ERR_ROOT)) return call.error();
  const Delegation parents{call.communicator(), root};
  SpawnOrder order;
  const Note counts = parents.share(parents.leads() ? order.read(given) : Note{});
  if (!check_note(call, counts)) return call.error();
  const auto no_deadlock = strangers().expect_callers();
  Socket socket;
  const auto start = [&] { return (socket = order.carry_out())->get(); };
  const bool started =
      meet_group(call, parents, swap_over_socket(MPI_ERR_SPAWN, start), intercomm) != nullptr;
  write_errcodes(errcodes, counts.bytes, started);
  return call.error();
}

}  // namespace

bool meet_parents(Call& call) {
  const JobInfo& job = strangers().line().info();
  const std::vector<std::string> words = split_at(' ', Note::of(job.parent_value).text());
  if (words.size() != 2) return true;
  const auto dial = [&] {
    const std::optional<PortName> name = PortName::parse(words[0]);
    if (!name) throw Error(Errc::bad_argument, "the parents are not of this version of tagwire");
    return dial_port(*name, Settings::from_environment().port_timeout);
  };
  const auto no_deadlock = strangers().expect_callers();
  Socket socket;
  const auto open = [&] { return (socket = dial())->get(); };
  Communicator* parent = meet_group(call, {*world, 0}, swap_over_socket(MPI_ERR_SPAWN, open),
                                    &parent_handle.emplace());
  if (parent == nullptr) return false;
  parent->name = "MPI_COMM_PARENT";
  const auto program = static_cast<std::size_t>(job.program);
  const char choice = program < words[1].size() ? words[1][program] : '0';
  for (Communicator* comm : {world, self, parent}) {
    if (choice != '0')
      set_handler(call, *comm, choice == '1' ? MPI_ERRORS_ABORT : MPI_ERRORS_RETURN);
  }
  return true;
}

int tagwire_mpi_errcodes_written() { return errcodes_written; }

TAGWIRE_MPI(MPI_Comm_spawn)
(const char* command, char* argv[], int maxprocs, MPI_Info info, int root, MPI_Comm comm,
 MPI_Comm* intercomm, int array_of_errcodes[]) {
  return spawn_programs(Call{__func__}, {1, &command, &argv, &maxprocs, &info}, root, comm,
                        intercomm, array_of_errcodes);
}

TAGWIRE_MPI(MPI_Comm_spawn_multiple)
(int count, char* array_of_commands[], char** array_of_argv[], const int array_of_maxprocs[],
 const MPI_Info array_of_info[], int root, MPI_Comm comm, MPI_Comm* intercomm,
 int array_of_errcodes[]) {
  return spawn_programs(Call{__func__},
                        {count, array_of_commands, array_of_argv, array_of_maxprocs, array_of_info},
                        root, comm, intercomm, array_of_errcodes);
}

TAGWIRE_MPI(MPI_Comm_get_parent)(MPI_Comm* parent) {
  const bool connected = parent_handle && find_communicator(*parent_handle) != nullptr;
  return Call{__func__}.give(parent, connected ? *parent_handle : MPI_COMM_NULL, "parent");
}

}  // namespace tagwire::mpi
