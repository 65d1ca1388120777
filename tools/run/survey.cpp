#include "tools/run/survey.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "tools/run/nodes.hpp"

namespace tagwire::run {
namespace {

/// Each host stands for one rank, whose number is the host's index.
void ask_agents(const Options& options, const JobPlan& survey, std::vector<int>& capacities) {
  std::string failure;
  std::size_t unanswered = survey.shares.size();
  const auto on_frame = [&](Rank /*host*/, Frame frame) {
    if (frame.kind == Kind::capacity) {
      capacities.at(frame.rank) = frame.take<std::int32_t>();
      --unanswered;
    } else if (frame.kind == Kind::not_started) {
      frame.take<std::int32_t>();
      failure = control::as_text(frame.payload);
    }
  };
  EventLoop loop;
  Nodes nodes(loop, options, {},
              {on_frame, [&](Rank, const std::string& text, bool) { failure = text; }});
  const std::vector<Rank> hosts = nodes.enlist(survey.hosts());
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    nodes.send(hosts[i], Kind::launch, 0,
               survey.for_node(survey.shares[i], {}, options).serialize());
  }
  while (unanswered > 0 && failure.empty()) {
    const Time deadline = nodes.advance();
    if (failure.empty()) loop.turn(deadline);
  }
  nodes.close();
  if (!failure.empty()) throw Error(Errc::unreachable, failure);
}

}  // namespace

std::vector<int> survey_capacities(const Options& options, const std::vector<std::string>& hosts) {
  std::vector<int> capacities(hosts.size(), 1);
  Options surveying = options;
  surveying.is_survey = true;
  JobPlan survey;
  survey.ranks = static_cast<Rank>(hosts.size());
  for (Rank index = 0; index < survey.ranks; ++index) {
    if (hosts[index].empty()) {
      capacities[index] = capacity_of_this_host(options.placement, options.cpu_set);
    } else {
      survey.shares.push_back({hosts[index], {{index, 0}}, {}});
    }
  }
  if (survey.shares.empty()) return capacities;
  // Ranks inherit both, so they are put back. A failure ends the runner.
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const auto on_broken_pipe = std::signal(SIGPIPE, SIG_IGN);
  ask_agents(surveying, survey, capacities);
  std::signal(SIGPIPE, on_broken_pipe);
  setrlimit(RLIMIT_NOFILE, &descriptors);
  return capacities;
}

int capacity_of_this_host(const Placement::Rules& rules, const std::string& cpu_set) {
  const Placement empty(0, rules, {cpu_set, {}});
  return static_cast<int>(std::min<std::size_t>(empty.capacity(), most_ranks + 1));
}

}  // namespace tagwire::run
