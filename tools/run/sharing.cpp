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

  void follow_rank_file(std::span<Demand> demands, bool has_hosts) {
    const RankFile file(layout_.rank_file, demands.front().hosts);
    if (demands.size() == 1 && demands.front().ranks == 0) demands.front().ranks = file.ranks();
    for (const std::uint32_t program : programs_of_ranks(demands, 0)) {
      const RankFile::Seat& seat = file.seat_of(options_.first_job.ranks);
      add_rank(seat.host, program).cpu_lists.push_back(seat.cpus);
    }
    for (const Share& share : options_.first_job.shares) {
      list(share.host, static_cast<int>(share.members.size()));
    }
    if (has_hosts) list(demands.front().hosts);
  }

  /// If `by_cpus`, a host's slots are its CPUs.
  void follow_mapping(std::span<Demand> demands, bool by_cpus) {
    for (std::uint32_t first = 0, end = 0; first < demands.size(); first = end) {
      for (++end; end < demands.size() && demands[end].hosts.empty();) ++end;
      Hosts& hosts = demands[first].hosts;
      count_slots(hosts, by_cpus);
      list(hosts);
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
  void list(const Hosts& hosts) {
    std::map<std::string, int> slots;  // A host may be listed under several names.
    for (const Host& host : hosts) {
      const std::string destination = options_.allocation.destination(host.name);
      list(destination, slots[destination] += host.slots);
    }
  }

  /// Several programs that list a host share its slots.
  void list(const std::string& destination, int slots) {
    const auto [index, is_new] = indices_.try_emplace(destination, options_.hosts.size());
    if (is_new) options_.hosts.push_back({destination, 0});
    int& listed = options_.hosts[index->second].slots;
    listed = std::max(listed, slots);
  }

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
      if (options_.first_job.ranks + programs.size() > most_ranks) {
        refuse("a job has at most {} ranks", most_ranks);
      }
    }
    return programs;
  }

  Share& add_rank(const std::string& host, std::uint32_t program) {
    return options_.first_job.add_rank(options_.allocation.destination(host), program);
  }

  const Layout& layout_;
  Options& options_;
  std::map<std::string, std::size_t> indices_;  ///< Of the hosts.
};

}  // namespace

void share_out(std::vector<Demand> demands, const Layout& layout, Options& options) {
  Demand& first = demands.front();
  options.allocation = Allocation::from_environment(!first.hosts.empty());
  if (first.hosts.empty()) first.hosts = options.allocation.hosts();
  const bool has_hosts = !first.hosts.empty();
  const bool by_cpus = !has_hosts && first.ranks == 0 && demands.size() == 1;
  if (!has_hosts) first.hosts = {{"localhost", 1}};
  Sharing sharing(layout, options);
  if (layout.rank_file.empty()) {
    sharing.follow_mapping(demands, by_cpus);
  } else {
    sharing.follow_rank_file(demands, has_hosts);
  }
  options.distribution = layout.distribution;
  options.universe_size = std::max(options.first_job.ranks, slots_of(options.hosts));
  options.universe_has_cores = !has_hosts && options.hosts.size() == 1;
}

}  // namespace tagwire::run
