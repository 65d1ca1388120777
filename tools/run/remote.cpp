#include "tools/run/remote.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <sstream>
#include <thread>

#include "lib/base/local_socket.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/pump.hpp"
#include "tools/run/signals.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view version = "tagwire-run " TAGWIRE_VERSION " ";
constexpr auto time_to_relay = 30s;

std::string quoted_for_shell(std::string_view word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

/// srun takes these for options. The agent's step must have all of its node's share of the job,
/// whatever was asked for each task or for another component, and its streams must reach us
/// untouched. Each entry also stands for longer names, such as those that end in _HET_GROUP_1.
constexpr std::array hidden_from_srun{"SLURM_STDINMODE",    "SLURM_STDOUTMODE", "SLURM_STDERRMODE",
                                      "SLURM_LABELIO",      "SLURM_DEBUG",      "SLURM_NTASKS_PER_",
                                      "SLURM_CPUS_PER_",    "SRUN_CPUS_PER_",   "SLURM_TRES_PER_",
                                      "SLURM_MEM_PER_",     "SLURM_GPUS_PER_",  "SLURM_GPU_BIND",
                                      "SLURM_MEM_BIND",     "SLURM_EXACT",      "SLURM_EXCLUSIVE",
                                      "SLURM_DISTRIBUTION", "SLURM_HOSTFILE",   "SLURM_BCAST"};

std::vector<std::string> srun_command(const Allocation& allocation, const std::string& node,
                                      const std::string& self) {
  std::vector<std::string> words{"srun", "--nodes=1", "--ntasks=1", "--nodelist=" + node};
  if (const auto group = allocation.het_group(node)) {
    words.push_back(fmt::format("--het-group={}", *group));
  }
  words.insert(words.end(),
               {"--overlap", "--whole", "--unbuffered", "--quiet", "--mpi=none", "--cpu-bind=none",
                "--input=0", "--export=ALL", self, std::string{agent_argument}});
  return words;
}

std::vector<std::string> remote_command(const Options& options, const std::string& host) {
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  if (options.allocation.is_slurm()) return srun_command(options.allocation, host, self);
  std::istringstream given{options.ssh};
  std::vector<std::string> words{std::istream_iterator<std::string>{given}, {}};
  words.insert(words.end(), {"-T", "-oBatchMode=yes", "-oConnectTimeout=8", "--", host,
                             fmt::format("exec {} {}", quoted_for_shell(self), agent_argument)});
  return words;
}

// One byte at a time, since the frames that follow are the agent's.
std::string read_line(int fd) {
  std::string line;
  for (char letter = 0; letter != '\n' && line.size() < 256 && read(fd, &letter, 1) == 1;)
    line += letter;
  return line;
}

}  // namespace

std::string greeting_with(std::uint64_t secret) {
  return fmt::format("{}{:016x}\n", version, secret);
}

bool is_hidden_from_srun(std::string_view variable) {
  // SLURM_GPUS is no prefix: SLURM_GPUS_ON_NODE must not be copied to another node.
  return variable.starts_with("SLURM_GPUS=") || variable.starts_with("SLURM_GPUS_HET_GROUP_") ||
         std::ranges::any_of(hidden_from_srun, [&](auto it) { return variable.starts_with(it); });
}

RemoteShell start_remote_agent(const Options& options, const std::string& host) {
  std::vector<std::string> words = remote_command(options, host);
  auto [ours, theirs] = stream_pair();
  auto [our_errors, their_errors] = stream_pair();
  const pid_t parent = getpid();
  const pid_t pid = checked(fork(), "start " + words.front());
  if (pid != 0) return {{pid, std::move(ours)}, std::move(our_errors)};

  setsid();  // The terminal's signals are for the front end to pass on.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  dup2(theirs.get(), STDIN_FILENO);
  dup2(theirs.get(), STDOUT_FILENO);
  dup2(their_errors.get(), STDERR_FILENO);
  release_signals();
  std::vector<char*> variables;
  for (char** it = environ; *it != nullptr; ++it) {
    if (!is_hidden_from_srun(*it)) variables.push_back(*it);
  }
  variables.push_back(nullptr);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execvpe(arguments.front(), arguments.data(), variables.data());
  fmt::print(stderr, "cannot run '{}': {}\n", words.front(), error_text(errno));
  _exit(EXIT_FAILURE);
}

int keep_agent() {
  const std::string greeting = read_line(STDIN_FILENO);
  if (!greeting.starts_with(version)) {
    fmt::print(stderr, "this host has {}and the job was started by another version\n", version);
    return EXIT_FAILURE;
  }
  checked(write(STDOUT_FILENO, greeting.data(), greeting.size()), "answer the front end");
  static const AgentProcess agent = start_agent();
  static std::atomic<bool> relayed = false;
  // These may stay blocked until the process exits.
  std::thread{[] {
    copy_stream(STDIN_FILENO, agent.socket.get());
    shutdown(agent.socket.get(), SHUT_WR);
  }}.detach();
  std::thread{[] {
    copy_stream(agent.socket.get(), STDOUT_FILENO);
    relayed = true;
  }}.detach();
  waitpid(agent.pid, nullptr, 0);
  kill_descendants({getsid(0)});
  const Time end = Clock::now() + time_to_relay;
  while (!relayed && Clock::now() < end) std::this_thread::sleep_for(1ms);
  _exit(EXIT_SUCCESS);
}

}  // namespace tagwire::run
