#include "tools/run/spawner.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <pty.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <cstdlib>
#include <filesystem>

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

/// Returns the limit as it was.
rlimit raise_descriptor_limit(std::size_t ranks, std::size_t cores_each) {
  rlimit original{};
  checked(getrlimit(RLIMIT_NOFILE, &original), "read the limit on open files");
  // Two streams and a connection for each rank, a claim for each core, and a few of our own.
  const rlim_t needed =
      3 * ranks + std::min<rlim_t>(ranks * cores_each, sysconf(_SC_NPROCESSORS_ONLN)) + 32;
  if (needed > original.rlim_max) {
    throw Error(Errc::system,
                fmt::format("{} ranks need {} open files, but the hard limit (ulimit -Hn) is {}",
                            ranks, needed, original.rlim_max));
  }
  const rlimit raised{original.rlim_max, original.rlim_max};
  checked(setrlimit(RLIMIT_NOFILE, &raised), "raise the limit on open files");
  return original;
}

std::span<int> map_shared_integers(std::size_t count) {
  void* memory =
      mmap(nullptr, count * sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw_system_error("map memory");
  return {static_cast<int*>(memory), count};
}

}  // namespace

Spawner::Spawner(const NodePlan& plan, const control::DoorAddress& door)
    : plan_(plan),
      original_limit_(raise_descriptor_limit(plan.members.size(), launch_.placement.cores)),
      placement_(plan.members.size(), launch_.placement),
      exec_errors_(map_shared_integers(plan.members.size())),
      door_(door.to_text()) {
  const std::size_t each = launch_.placement.cores;
  if (each > 1 && placement_.claimed_cores() < each * plan.members.size()) {
    warn(fmt::format(
        "warning: PE={} needs {} free cores on the host of rank {}, which has {}, so "
        "no rank is bound there",
        each, each * plan.members.size(), plan.members.front().rank, placement_.claimed_cores()));
  }
}

Spawner::~Spawner() { munmap(exec_errors_.data(), exec_errors_.size_bytes()); }

Spawned Spawner::spawn(Rank local_rank) {
  const Rank rank = plan_.members[local_rank].rank;
  Pipe in;
  if (rank == 0) {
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

// The agent has one thread, so its child may allocate.
void Spawner::become_rank(Rank local_rank, const std::array<int, 3>& streams) {
  const Rank rank = plan_.members[local_rank].rank;
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // For when the agent and the front end die together.
  if (getppid() != agent_) _exit(EXIT_FAILURE);
  for (int fd = 0; fd < 3; ++fd) dup2(streams[fd], fd);
  if (!placement_.bind(local_rank)) {
    warn(fmt::format("rank {} is not bound to its core: {}", rank, error_text(errno)));
  } else if (launch_.explain != 0) {
    warn(fmt::format("rank {} is {}", rank, binding_of(local_rank)));
  }
  setrlimit(RLIMIT_NOFILE, &original_limit_);
  Program program = program_of(local_rank);
  for (std::string& variable : program.variables) putenv(variable.data());
  setenv(control::rank_variable, std::to_string(rank).c_str(), 1);
  setenv(control::size_variable, std::to_string(launch_.size).c_str(), 1);
  setenv(control::launcher_variable, door_.c_str(), 1);
  unsetenv(control::program_variable);
  if (const auto number = plan_.members[local_rank].program; number > 0) {
    setenv(control::program_variable, std::to_string(number).c_str(), 1);
  }
  if (launch_.explain != 0) setenv("TAGWIRE_EXPLAIN", "1", 1);
  release_signals();
  if (!program.directory.empty()) {
    if (chdir(program.directory.c_str()) != 0) {
      exec_errors_[local_rank] = -errno;
      _exit(EXIT_FAILURE);
    }
    std::error_code unknown;
    setenv("PWD", std::filesystem::current_path(unknown).c_str(), 1);
  }

  std::vector<char*> arguments;
  arguments.reserve(program.command.size() + 1);
  for (std::string& argument : program.command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  // Like mpirun, look in the working directory last.
  if (errno == ENOENT) execv(arguments.front(), arguments.data());
  exec_errors_[local_rank] = errno;
  _exit(EXIT_FAILURE);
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
    return StartFailure{EXIT_FAILURE, fmt::format("cannot enter '{}' (see --wdir): {}",
                                                  directory.native(), error_text(-error))};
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
