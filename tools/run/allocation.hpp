// The hosts that a scheduler has given to the job script that we run in.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "tools/run/hosts.hpp"

namespace tagwire::run {

class Allocation {
 public:
  /// Knows Slurm, PBS, LSF and Grid Engine. If the user has `named_hosts`, only Slurm matters,
  /// which also decides how they are reached. Throws std::invalid_argument.
  static Allocation from_environment(bool named_hosts);

  /// Empty outside an allocation.
  [[nodiscard]] const Hosts& hosts() const { return hosts_; }
  [[nodiscard]] bool is_slurm() const { return slurm_; }
  [[nodiscard]] bool has_slurm_node(const std::string& name) const {
    return slurm_nodes_.contains(name);
  }
  /// What ssh or srun calls the host that the user calls `name`. Empty if it needs neither.
  [[nodiscard]] std::string destination(const std::string& name) const;
  /// The first component of a heterogeneous Slurm job that has this node.
  [[nodiscard]] std::optional<int> het_group(const std::string& node) const;

 private:
  void read_slurm();
  void read_other_schedulers();

  Hosts hosts_;
  bool slurm_ = false;
  std::map<std::string, std::optional<int>, std::less<>> slurm_nodes_;  ///< With their het groups.
};

}  // namespace tagwire::run
