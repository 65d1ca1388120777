// What a job runs, and where.
#pragma once

#include <map>

#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

struct Options;

/// A host and its ranks.
struct Share {
  std::string host;  ///< Empty for this one.
  std::vector<NodePlan::Member> members;
  std::vector<std::string> cpu_lists;  ///< Of the members, from a rank file.
};

struct JobId {
  std::int32_t number = 1;
  Rank first = 0;  ///< The serial of its rank 0.
  std::uint64_t key = 0;
  std::uint64_t universe = 0;
};

class JobPlan {
 public:
  /// Puts the next rank on that host.
  Share& add_rank(const std::string& host, std::uint32_t program);
  /// Of the shares, in their order.
  [[nodiscard]] Texts hosts() const;
  /// What the agent of a share is told.
  [[nodiscard]] NodePlan for_node(const Share& share, const JobId& id,
                                  const Options& options) const;

  Rank ranks = 0;
  std::vector<Program> programs;
  std::vector<Share> shares;
  Rank input_rank = no_rank;  ///< Or control::all_ranks.
  std::string parent_value;

 private:
  std::map<std::string, std::size_t> indices_;  ///< Of the shares.
};

}  // namespace tagwire::run
