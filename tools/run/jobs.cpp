#include "tools/run/jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "tools/run/spawn_plan.hpp"

namespace tagwire::run {

void Jobs::start(JobPlan&& plan, std::optional<Job::Caller> caller) {
  const Rank first = next_.first;
  const Rank ranks = plan.ranks;
  if (ranks > std::numeric_limits<Rank>::max() - first) {
    throw Error(Errc::bad_argument, "this tagwire-run has started all the ranks that it can count");
  }
  Job& job = jobs_
                 .try_emplace(first, next_, std::move(plan), caller, options_, nodes_, verdict_,
                              [this, first] { return has_survivors_besides(first); })
                 .first->second;
  next_ = {next_.number + 1, first + ranks, random_word(), next_.universe};
  job.launch();
  for (const auto& entry : jobs_) {
    for (const Rank rank : entry.second.dead()) job.tell_of_death(entry.second, rank);
  }
  handlers_.on_launch(job);
}

void Jobs::spawn(Job& parent, Frame frame) {
  const Job::Caller caller{frame.rank, frame.take<std::uint32_t>()};
  const Rank rank = frame.rank - parent.id().first;
  try {
    if (closed_) refuse("the job is being ended");
    // That leaves room for what a plan and the way to its host add.
    if (frame.payload.size() > control::max_payload / 2) refuse("the arguments are too long");
    start(plan_spawn(control::SpawnRequest::parse(frame),
                     {parent.share_of(rank).host, parent.program_of(rank)}, vacancies(), options_),
          caller);
  } catch (const std::exception& error) {
    answer(caller, error.what());
  }
}

void Jobs::send(Kind kind, Rank serial, Bytes payload) {
  if (Job* job = job_of(serial)) job->send(kind, serial - job->id().first, payload);
}

void Jobs::answer(const Job::Caller& caller, std::string_view failure) {
  constexpr std::size_t longest_failure = 4096;
  std::vector<std::byte> payload;
  append(payload, bytes_of(caller.ticket));
  append(payload, control::text_bytes(failure.substr(0, longest_failure)));
  send(Kind::spawned, caller.serial, payload);
}

void Jobs::advance(Time now) {
  for (auto it = jobs_.begin(); it != jobs_.end();) {
    Job& job = it->second;
    pass_on_deaths(job);
    if (const auto outcome = job.advance(now)) answer(*job.caller(), *outcome);
    if (job.is_over()) handlers_.on_over(job);
    it = job.is_over() ? jobs_.erase(it) : std::next(it);
  }
}

void Jobs::pass_on_deaths(Job& job) {
  for (const Failure& death : job.take_deaths()) {
    if (death.text.empty()) continue;
    if (std::exchange(last_death_, death.text) != death.text) {
      handlers_.say(death.text + "; the job goes on");
    }
    for (auto& entry : jobs_) {
      if (&entry.second != &job) entry.second.tell_of_death(job, death.rank);
    }
  }
}

Time Jobs::deadline() const {
  Time deadline = never;
  for (const auto& entry : jobs_) deadline = std::min(deadline, entry.second.deadline());
  return deadline;
}

Hosts Jobs::vacancies() const {
  std::map<std::string_view, int> taken;
  for (const auto& entry : jobs_) {
    for (const Share& share : entry.second.plan().shares) {
      int& ranks = taken[share.host];
      for (const auto& member : share.members) ranks += !entry.second.table().is_gone(member.rank);
    }
  }
  Hosts hosts;
  for (const Host& host : options_.hosts) {
    if (!nodes_.has_lost(host.name)) hosts.push_back({host.name, host.slots - taken[host.name]});
  }
  return hosts;
}

bool Jobs::has_survivors_besides(Rank first) const {
  return std::ranges::any_of(jobs_, [&](const auto& entry) {
    return entry.first != first && entry.second.has_survivors();
  });
}

std::string Jobs::summary() const {
  std::string text;
  for (const auto& entry : jobs_) {
    const Job& job = entry.second;
    if (!text.empty()) text += "; ";
    if (jobs_.size() > 1 || job.id().number > 1)
      text += fmt::format("job {} has ", job.id().number);
    text += job.table().summary();
  }
  return text;
}

}  // namespace tagwire::run
