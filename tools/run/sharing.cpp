#include "tools/run/sharing.hpp"

#include <algorithm>
#include <map>

#include "tools/run/rank_file.hpp"
#include "tools/run/survey.hpp"

namespace tagwire::run {
namespace {

class Sharing {
 public:
  Sharing(const Layout& layout, Options& options) : layout_(layout), options_(options) {}

  void follow_rank_file(std::span<Demand> demands) {
    const RankFile file(layout_.rank_file, demands.front().hosts);
    if (demands.size() == 1 && demands.front().ranks == 0) demands.front().ranks = file.ranks();
    for (const std::uint32_t program : programs_of_ranks(demands, 0)) {
      const RankFile::Seat& seat = file.seat_of(options_.ranks);
      add_rank(seat.host, program).cpu_lists.push_back(seat.cpus);
    }
  }

  /// If `by_cpus`, a host's slots are its CPUs.
  void follow_mapping(std::span<Demand> demands, bool by_cpus) {
    for (std::uint32_t first = 0, end = 0; first < demands.size(); first = end) {
      for (++end; end < demands.size() && demands[end].hosts.empty();) ++end;
      Hosts& hosts = demands[first].hosts;
      count_slots(hosts, by_cpus);
      if (demands.size() == 1 && demands[0].ranks == 0) demands[0].ranks = slots_of(hosts);
      const auto programs = programs_of_ranks(demands.first(end), first);
      const auto ranks = static_cast<Rank>(programs.size());
      if (!layout_.slot_limit.empty() && ranks > slots_of(hosts)) {
        refuse("{} has room for {} ranks, not {}", layout_.slot_limit, slots_of(hosts), ranks);
      }
      const auto places = layout_.distribution.place(ranks, hosts);
      for (Rank i = 0; i < ranks; ++i) add_rank(hosts[places[i]].name, programs[i]);
    }
  }

 private:
  void count_slots(Hosts& hosts, bool by_cpus) const {
    if (layout_.per_node != 0) {
      for (Host& host : hosts) host.slots = layout_.per_node;
    } else if (by_cpus || options_.placement.per_part != 0) {
      std::vector<std::string> names;
      names.reserve(hosts.size());
      for (const Host& host : hosts) names.push_back(options_.allocation.destination(host.name));
      const std::vector<int> capacities = survey_capacities(options_, names);
      for (std::size_t i = 0; i < hosts.size(); ++i) hosts[i].slots = capacities[i];
    }
  }

  [[nodiscard]] std::vector<std::uint32_t> programs_of_ranks(std::span<const Demand> demands,
                                                             std::uint32_t first) const {
    std::vector<std::uint32_t> programs;
    for (std::uint32_t program = first; program < demands.size(); ++program) {
      programs.insert(programs.end(), std::max(demands[program].ranks, 1), program);
      if (options_.ranks + programs.size() > most_ranks) {
        refuse("a job has at most {} ranks", most_ranks);
      }
    }
    return programs;
  }

  Share& add_rank(const std::string& host, std::uint32_t program) {
    const auto [index, is_new] =
        indices_.try_emplace(options_.allocation.destination(host), options_.shares.size());
    if (is_new) options_.shares.push_back({index->first, {}, {}});
    Share& share = options_.shares[index->second];
    share.members.push_back({options_.ranks++, program});
    return share;
  }

  const Layout& layout_;
  Options& options_;
  std::map<std::string, std::size_t> indices_;  ///< Of the shares.
};

}  // namespace

void share_out(std::vector<Demand> demands, const Layout& layout, Options& options) {
  Demand& first = demands.front();
  options.allocation = Allocation::from_environment(!first.hosts.empty());
  if (first.hosts.empty()) first.hosts = options.allocation.hosts();
  const bool by_cpus = first.hosts.empty() && first.ranks == 0 && demands.size() == 1;
  if (first.hosts.empty()) first.hosts = {{"localhost", 1}};
  Sharing sharing(layout, options);
  if (layout.rank_file.empty()) {
    sharing.follow_mapping(demands, by_cpus);
  } else {
    sharing.follow_rank_file(demands);
  }
}

}  // namespace tagwire::run
