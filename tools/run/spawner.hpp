// Starting the processes of a node's ranks.
#pragma once

#include <sys/resource.h>

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/bootstrap/agent_socket.hpp"
#include "lib/topology/placement.hpp"
#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

/// Our ends of a new rank's standard streams.
struct Spawned {
  pid_t pid = 0;  ///< Also names its process group.
  Fd input;       ///< Only if it reads the job's input.
  std::array<Fd, 2> output;
};

struct StartFailure {
  std::int32_t status;  ///< 127 or 126, as in a shell.
  std::string reason;
};

/// What the jobs of one agent have in common.
struct NodeSetting {
  rlimit descriptor_limit{};  ///< For the ranks: as it was before any job raised ours.
  Placement::Cores cores;
};

class Spawner {
 public:
  /// Raises our own limit on descriptors. Throws Error if the job cannot fit in it, or a
  /// library to preload is missing. `plan` must outlive this.
  Spawner(const NodePlan& plan, const control::AgentAddress& agent_address,
          const NodeSetting& node);
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner();

  [[nodiscard]] bool crowded() const { return placement_.crowded(); }
  [[nodiscard]] std::size_t capacity() const { return placement_.capacity(); }

  /// Does not wait for the program to load. Throws Error.
  Spawned spawn(Rank local_rank);

  /// For a rank that has exited: why its program never ran, if it did not.
  [[nodiscard]] std::optional<StartFailure> start_failure(Rank local_rank) const;

  /// The dynamic loader's list of the libraries that the rank's program is linked to. It is empty
  /// for a script. Waits for the loader.
  [[nodiscard]] std::string list_libraries(Rank local_rank) const;

 private:
  [[nodiscard]] const Program& program_of(Rank local_rank) const {
    return plan_.programs.at(plan_.members.at(local_rank).program);
  }
  /// For a rank to call: on another host, the user does not see the agent's standard error.
  void warn_of_too_few_cores() const;
  [[nodiscard]] std::string binding_of(Rank local_rank) const;
  /// Gives a child the variables and the directory of the rank. On failure errno has the cause.
  [[nodiscard]] bool adopt_surroundings(Rank local_rank) const;
  [[noreturn]] void become_rank(Rank local_rank, const std::array<int, 3>& streams);

  const NodePlan& plan_;
  const Launch& launch_ = plan_.launch;
  std::string preloads_;
  rlimit original_limit_;
  Placement placement_;
  pid_t agent_ = getpid();
  /// Shared with each child until it calls exec. An error of chdir is negative.
  std::span<int> exec_errors_;
  control::AgentAddress agent_address_;
};

}  // namespace tagwire::run
