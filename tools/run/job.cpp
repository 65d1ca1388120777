#include "tools/run/job.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/bootstrap/bootstrap.hpp"

namespace tagwire::run {

Job::Job(const JobId& id, JobPlan plan, std::optional<Caller> caller, const Options& options,
         Nodes& nodes, Verdict& verdict, std::function<bool()> others_live)
    : id_(id),
      plan_(std::move(plan)),
      caller_(caller),
      options_(options),
      nodes_(nodes),
      seats_(plan_.ranks),
      table_(
          id.first, plan_.ranks, verdict,
          {options.keep_going, std::move(others_live), [this](Rank rank) { return where(rank); }}) {
  if (on_trial_) table_.put_on_trial(&trial_);
  for (std::uint32_t share = 0; share < plan_.shares.size(); ++share) {
    for (const auto& member : plan_.shares[share].members) {
      seats_[member.rank] = {share, member.program};
    }
  }
  if (options.output_directory.empty()) return;
  const bool numbered = options.output_has_job_number || id.number > 1;
  files.emplace(options.output_directory + (numbered ? fmt::format("/{}", id.number) : ""),
                plan_.ranks);
}

void Job::launch() {
  try {
    hosts_ = nodes_.enlist(plan_.hosts());
    for (std::size_t share = 0; share < hosts_.size(); ++share) {
      nodes_.send(hosts_[share], Kind::launch, id_.first,
                  plan_.for_node(plan_.shares[share], id_, options_).serialize());
      unfinished_.insert(hosts_[share]);
    }
  } catch (const Error& error) {
    table_.fail(error.what(), Clock::now());
  }
}

bool Job::obey(Rank host, Frame frame) {
  const Rank rank = frame.rank - id_.first;
  const Time now = Clock::now();
  switch (frame.kind) {
    case Kind::joined: table_.joined(rank); break;
    case Kind::publish: publish(rank, control::as_text(frame.payload)); break;
    case Kind::enter_barrier:
      votes_[rank] = frame.take<std::uint64_t>();
      table_.entered_barrier(rank, now);
      break;
    case Kind::finalize:
      table_.finalized(rank);
      send(Kind::value, rank);
      break;
    case Kind::abort: {
      const auto code = frame.take<std::int32_t>();
      table_.aborted(rank, code, control::as_text(frame.payload), now);
      break;
    }
    case Kind::disconnected: table_.disconnected(rank, now); break;
    case Kind::exited: table_.exited(rank, frame.take<std::int32_t>(), now); break;
    case Kind::not_started: {
      const auto status = frame.take<std::int32_t>();
      table_.not_started(rank, status, control::as_text(frame.payload), now);
      break;
    }
    case Kind::done: stop_waiting_for(host); break;
    default: return false;
  }
  return true;
}

std::vector<Rank> Job::on_lost(Rank host, const std::string& text, bool took_part) {
  std::vector<Rank> ranks;
  if (unfinished_.erase(host) == 0) return ranks;
  const Time now = Clock::now();
  // A host that never took part is a mistake, and no death to survive.
  if (!options_.keep_going || !took_part) table_.fail(text, now);
  for (const auto& member :
       plan_.shares[std::ranges::find(hosts_, host) - hosts_.begin()].members) {
    table_.lost(member.rank, text, now);
    ranks.push_back(member.rank);
  }
  return ranks;
}

void Job::send(Kind kind, Rank rank, Bytes payload) {
  if (!is_over()) nodes_.send(hosts_[seats_[rank].share], kind, id_.first + rank, payload);
}

void Job::send_to_all(Kind kind, Bytes payload) {
  // A broadcast crosses each branch once, but also reaches the hosts that have no part in the job.
  if (2 * hosts_.size() > nodes_.count()) return nodes_.broadcast(kind, id_.first, payload);
  for (const Rank host : unfinished_) nodes_.send(host, kind, id_.first, payload);
}

void Job::tell_of_death(const Job& other, Rank rank) {
  std::uint64_t key = other.id_.key;
  for (int joins = other.table_.rejoins_of(rank); joins > 0; --joins) key = next_key(key);
  std::vector<std::byte> death;
  append(death, bytes_of(key));
  append(death, bytes_of(rank));
  send_to_all(Kind::died_elsewhere, death);
}

std::vector<Failure> Job::take_deaths() {
  std::vector<Failure> deaths = table_.take_deaths();
  for (const Failure& death : deaths) {
    send_to_all(Kind::died, bytes_of(death.rank));
    if (!death.text.empty()) dead_.push_back(death.rank);
  }
  return deaths;
}

std::optional<std::string> Job::advance(Time now) {
  if (trial_.is_closed()) return std::nullopt;
  if (on_trial_ && (now >= trial_.due() || is_over())) return give_up();
  if (trial_.is_fatal() || !table_.take_full_barrier()) return std::nullopt;
  pass_barrier();
  if (!std::exchange(on_trial_, false)) return std::nullopt;
  table_.put_on_trial(nullptr);
  return "";
}

Time Job::deadline() const { return is_over() ? Time{} : trial_.due(); }

std::string Job::give_up() {
  trial_.close();
  send_to_all(Kind::terminate_job);
  const std::optional<Failure>& failure = trial_.failure();
  if (!failure) return "the job was ended before its ranks had joined";
  if (failure->rank == no_rank) return failure->text;
  const std::string program = "'" + program_of(failure->rank - id_.first).command.front() + "'";
  if (failure->text.find(program) != std::string::npos) return failure->text;
  return fmt::format("{} did not start: {}", program, failure->text);
}

std::string Job::where(Rank rank) const {
  const std::string& host = share_of(rank).host;
  const std::string job = id_.number > 1 ? fmt::format(" of job {}", id_.number) : "";
  return job + (!host.empty() ? " on " + host : nodes_.count() > 1 ? " on this host" : "");
}

void Job::publish(Rank rank, std::string_view entry) {
  table_.published(rank);
  const std::size_t end = entry.find('\0');
  values_[{rank, std::string(entry.substr(0, end))}] = entry.substr(end + 1);
  values_changed_ = true;
}

void Job::pass_barrier() {
  if (std::exchange(values_changed_, false)) {
    constexpr std::size_t piece = 1 << 20;
    const std::vector<std::byte> table = control::table_of(values_, plan_.ranks);
    for (std::size_t start = 0; start < table.size(); start += piece) {
      send_to_all(Kind::values, Bytes{table}.subspan(start, std::min(piece, table.size() - start)));
    }
  }
  // The dead side with the first of the living.
  std::vector<std::uint64_t> votes(plan_.ranks, votes_.begin()->second);
  for (const auto& [rank, vote] : std::exchange(votes_, {})) votes[rank] = vote;
  const std::vector<std::int32_t> node_ids = node_ids_of(votes);
  send_to_all(Kind::barrier_passed, std::as_bytes(std::span{node_ids}));
}

}  // namespace tagwire::run
