#include "tools/run/remote.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <sstream>

namespace tagwire::run {
namespace {

std::string quoted_for_shell(std::string_view word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

/// srun takes these for options. The relays' step must have all of each node's share of the job,
/// whatever was asked for each task or for another component, and its streams must reach us
/// untouched. Each entry also stands for longer names, such as those that end in _HET_GROUP_1.
constexpr std::array hidden_from_srun{
    "SLURM_STDINMODE", "SLURM_STDOUTMODE",  "SLURM_STDERRMODE",  "SLURM_LABELIO",
    "SLURM_DEBUG",     "SLURM_NTASKS_PER_", "SLURM_CPUS_PER_",   "SRUN_CPUS_PER_",
    "SLURM_TRES_PER_", "SLURM_MEM_PER_",    "SLURM_GPUS_PER_",   "SLURM_GPU_BIND",
    "SLURM_MEM_BIND",  "SLURM_EXACT",       "SLURM_EXCLUSIVE",   "SLURM_DISTRIBUTION",
    "SLURM_HOSTFILE",  "SLURM_BCAST",       "SLURM_UNBUFFEREDIO"};

std::string own_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

Texts srun_command(const Allocation& allocation, const Texts& nodes, const Texts& rest) {
  Texts words{"srun", fmt::format("--nodes={}", nodes.size()),
              fmt::format("--ntasks={}", nodes.size()),
              fmt::format("--nodelist={}", fmt::join(nodes, ","))};
  if (const auto group = allocation.het_group(nodes.front())) {
    words.push_back(fmt::format("--het-group={}", *group));
  }
  words.insert(words.end(), {"--overlap", "--whole", "--quiet", "--mpi=none", "--cpu-bind=none",
                             "--export=ALL"});
  words.insert(words.end(), rest.begin(), rest.end());
  return words;
}

}  // namespace

bool is_hidden_from_srun(std::string_view variable) {
  // SLURM_GPUS is no prefix: SLURM_GPUS_ON_NODE must not be copied to another node.
  return variable.starts_with("SLURM_GPUS=") || variable.starts_with("SLURM_GPUS_HET_GROUP_") ||
         std::ranges::any_of(hidden_from_srun, [&](auto it) { return variable.starts_with(it); });
}

Texts login_command(const Options& options, const std::string& host, bool has_fallback) {
  if (options.allocation.is_slurm()) {
    return srun_command(options.allocation, {host},
                        {"--unbuffered", "--input=0", own_path(), std::string{agent_argument}});
  }
  std::istringstream given{options.ssh};
  Texts words{std::istream_iterator<std::string>{given}, {}};
  words.insert(
      words.end(),
      {"-T", "-oBatchMode=yes", has_fallback ? "-oConnectTimeout=4" : "-oConnectTimeout=8", "--",
       host, fmt::format("exec {} {}", quoted_for_shell(own_path()), agent_argument)});
  return words;
}

// The end of one relay is for the front end to judge, whatever KillOnBadExit and WaitTime say.
Texts step_command(const Allocation& allocation, const Texts& nodes) {
  return srun_command(allocation, nodes,
                      {"--ntasks-per-node=1", "--kill-on-bad-exit=0", "--wait=0", "--input=none",
                       own_path(), std::string{listen_argument}});
}

}  // namespace tagwire::run
