#include "tools/run/spawner.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pty.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>

#include "tools/run/channel.hpp"
#include "tools/run/foreign_mpi.hpp"
#include "tools/run/preload.hpp"
#include "tools/run/signals.hpp"

namespace tagwire::run {
namespace {

struct Pipe {
  Fd read_end;
  Fd write_end;
};

Pipe open_pipe() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "create a pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

/// A terminal that passes bytes unchanged, so that programs buffer as they do without the runner.
/// The system has only so many; after that, pipes must do.
Pipe open_terminal() {
  int master = -1;
  int slave = -1;
  if (openpty(&master, &slave, nullptr, nullptr, nullptr) < 0) return open_pipe();
  for (const int fd : {master, slave}) fcntl(fd, F_SETFD, FD_CLOEXEC);
  termios modes{};
  tcgetattr(slave, &modes);
  cfmakeraw(&modes);
  tcsetattr(slave, TCSANOW, &modes);
  return {Fd(master), Fd(slave)};
}

void raise_descriptor_limit(const NodePlan& plan) {
  const std::size_t ranks = plan.members.size();
  const std::size_t streams = plan.launch.input_rank == control::all_ranks ? 3 : 2;
  const rlim_t processors = sysconf(_SC_NPROCESSORS_ONLN);
  const rlim_t claims = plan.cpu_lists.ranks.empty()
                            ? std::min<rlim_t>(ranks * plan.launch.placement.cpus, processors)
                            : processors;
  rlimit original{};
  checked(getrlimit(RLIMIT_NOFILE, &original), "read the limit on open files");
  // The streams and a connection for each rank, a claim for each core, and a few of our own.
  const rlim_t needed = (streams + 1) * ranks + claims + 32;
  if (needed > original.rlim_max) {
    throw Error(Errc::system,
                fmt::format("{} ranks need {} open files, but the hard limit (ulimit -Hn) is {}",
                            ranks, needed, original.rlim_max));
  }
  const rlimit raised{original.rlim_max, original.rlim_max};
  checked(setrlimit(RLIMIT_NOFILE, &raised), "raise the limit on open files");
}

/// Returns only on failure, with the cause.
int execute(const Program& program) {
  Texts command = program.command;
  const std::string name = command.front();
  const auto attempt = [&](const std::string& path, auto exec) {
    command.front() = path;
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& argument : command) arguments.push_back(argument.data());
    arguments.push_back(nullptr);
    exec(arguments.front(), arguments.data());
    return errno;
  };
  int error = ENOENT;
  const auto search = [&](const Texts& directories) {
    for (const std::filesystem::path directory : directories) {
      const int cause = attempt(directory / name, execvp);
      if (error == ENOENT && cause != ENOTDIR) error = cause;
    }
  };
  search(program.searched_first);
  int cause = attempt(name, execvp);
  // Like mpirun, look in the working directory after PATH.
  if (cause == ENOENT) cause = attempt(name, execv);
  if (error == ENOENT) error = cause;
  search(program.searched_last);
  return error;
}

/// Each claim takes a descriptor.
Placement place(const NodePlan& plan, const NodeSetting& node) {
  raise_descriptor_limit(plan);
  return {plan.members.size(), plan.launch.placement, plan.cpu_lists, node.cores};
}

std::span<int> map_shared_integers(std::size_t count) {
  void* memory =
      mmap(nullptr, count * sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw_system_error("map memory");
  return {static_cast<int*>(memory), count};
}

}  // namespace

Spawner::Spawner(const NodePlan& plan, const control::AgentAddress& agent_address,
                 const NodeSetting& node)
    : plan_(plan),
      preloads_(find_preloads(plan.preloads)),
      original_limit_(node.descriptor_limit),
      placement_(place(plan, node)),
      exec_errors_(map_shared_integers(plan.members.size())),
      agent_address_(agent_address) {}

Spawner::~Spawner() { munmap(exec_errors_.data(), exec_errors_.size_bytes()); }

Spawned Spawner::spawn(Rank local_rank) {
  const Rank rank = plan_.members[local_rank].rank;
  Pipe in;
  if (launch_.input_rank == rank || launch_.input_rank == control::all_ranks) {
    in = open_pipe();
  } else {
    in.read_end.reset(checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null"));
  }
  Pipe out = launch_.terminal_output != 0 ? open_terminal() : open_pipe();
  Pipe err = open_pipe();

  const pid_t pid = fork();
  if (pid < 0) throw_system_error(fmt::format("start a process for rank {}", rank));
  if (pid == 0)
    become_rank(local_rank, {in.read_end.get(), out.write_end.get(), err.write_end.get()});
  setpgid(pid, pid);  // The child does the same: the group exists whichever runs first.
  return {pid, std::move(in.write_end), {std::move(out.read_end), std::move(err.read_end)}};
}

std::string Spawner::list_libraries(Rank local_rank) const {
  Pipe listing = open_pipe();
  const pid_t pid = checked(fork(), "start the dynamic loader");
  if (pid == 0) {
    dup2(listing.write_end.get(), STDOUT_FILENO);
    dup2(listing.write_end.get(), STDERR_FILENO);
    if (adopt_surroundings(local_rank))
      exec_library_listing(program_of(local_rank).command.front());
    _exit(EXIT_FAILURE);
  }
  listing.write_end.reset();
  std::string text;
  while (const auto bytes = read_some(listing.read_end.get(), stream_window)) text += *bytes;
  waitpid(pid, nullptr, 0);
  return text;
}

bool Spawner::adopt_surroundings(Rank local_rank) const {
  const Program& program = program_of(local_rank);
  for (const std::string& variable : program.variables) {
    const std::size_t equals = variable.find('=');
    setenv(variable.substr(0, equals).c_str(), variable.c_str() + equals + 1, 1);
  }
  add_preloads(preloads_);
  const auto set = [](std::size_t number, std::initializer_list<const char*> names) {
    for (const char* name : names) setenv(name, std::to_string(number).c_str(), 1);
  };
  // Wrapper scripts read the names of Open MPI and MPICH, above all to pick a GPU.
  set(plan_.members[local_rank].rank, {control::rank_variable, "OMPI_COMM_WORLD_RANK"});
  set(launch_.size, {control::size_variable, "OMPI_COMM_WORLD_SIZE"});
  set(local_rank, {"TAGWIRE_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID"});
  set(plan_.members.size(), {"TAGWIRE_LOCAL_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"});
  setenv(control::launcher_variable, agent_address_.to_text().c_str(), 1);
  unsetenv(control::program_variable);
  if (const auto number = plan_.members[local_rank].program; number > 0) {
    set(number, {control::program_variable});
  }
  if (launch_.explain != 0) setenv("TAGWIRE_EXPLAIN", "1", 1);
  if (program.directory.empty()) return true;
  if (chdir(program.directory.c_str()) != 0) return false;
  std::error_code unknown;
  setenv("PWD", std::filesystem::current_path(unknown).c_str(), 1);
  return true;
}

// The agent has one thread, so its child may allocate.
void Spawner::become_rank(Rank local_rank, const std::array<int, 3>& streams) {
  const Rank rank = plan_.members[local_rank].rank;
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // For when the agent and the front end die together.
  if (getppid() != agent_) _exit(EXIT_FAILURE);
  for (int fd = 0; fd < 3; ++fd) dup2(streams[fd], fd);
  fcntl(agent_address_.inherited, F_SETFD, 0);
  if (local_rank == 0) warn_of_too_few_cores();
  if (!placement_.bind(local_rank)) {
    warn(fmt::format("rank {} is not bound to its core: {}", rank, error_text(errno)));
  } else if (launch_.explain != 0) {
    warn(fmt::format("rank {} is {}", rank, binding_of(local_rank)));
  }
  setrlimit(RLIMIT_NOFILE, &original_limit_);
  release_signals();
  if (!adopt_surroundings(local_rank)) {
    exec_errors_[local_rank] = -errno;
    _exit(EXIT_FAILURE);
  }
  exec_errors_[local_rank] = execute(program_of(local_rank));
  _exit(EXIT_FAILURE);
}

void Spawner::warn_of_too_few_cores() const {
  const std::size_t each = launch_.placement.cpus;
  const std::size_t needed = each * plan_.members.size();
  if (each == 1 || placement_.claimed_cpus() >= needed) return;
  warn(fmt::format(
      "warning: PE={} needs {} free cores on the host of rank {}, which has {}, so no rank is "
      "bound there",
      each, needed, plan_.members.front().rank, placement_.claimed_cpus()));
}

std::string Spawner::binding_of(Rank local_rank) const {
  const std::string cpuset = placement_.cpuset_of(local_rank);
  if (!cpuset.empty()) return "bound to processors " + cpuset;
  return launch_.placement.binding == Placement::Level::node
             ? "not bound, as --bind-to asks"
             : "not bound: there are fewer free cores than the ranks need";
}

std::optional<StartFailure> Spawner::start_failure(Rank local_rank) const {
  const int error = exec_errors_[local_rank];
  if (error == 0) return std::nullopt;
  const std::filesystem::path directory = program_of(local_rank).directory;
  if (error < 0) {
    const char* hint = launch_.lineage.job_number == 1 ? " (see --wdir)" : "";
    return StartFailure{EXIT_FAILURE, fmt::format("cannot enter '{}'{}: {}", directory.native(),
                                                  hint, error_text(-error))};
  }
  const std::string& program = program_of(local_rank).command.front();
  std::string cause = error_text(error);
  std::error_code absent;
  if (std::filesystem::is_directory(directory / program, absent)) {
    cause = error_text(EISDIR);
  } else if (error == ENOENT && std::filesystem::exists(directory / program, absent)) {
    cause = "its interpreter (the #! line or the ELF loader) does not exist";
  }
  return StartFailure{error == ENOENT ? 127 : 126,
                      fmt::format("cannot run '{}': {}", program, cause)};
}

}  // namespace tagwire::run
