#include "tools/run/local_job.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "tools/run/process_tree.hpp"

namespace tagwire::run {
namespace {

using control::text_bytes;

/// For what the ranks leave running, such as a `tee` that is still writing their log.
constexpr std::chrono::milliseconds time_to_linger{500};

}  // namespace

void LocalJob::LocalRank::signal(int which) const {
  if (pid != 0 && ::kill(-pid, which) < 0) ::kill(pid, which);
}

LocalJob::LocalJob(EventLoop& loop, Channel& front, NodePlan plan, const NodeSetting& node)
    : loop_(loop),
      front_(front),
      plan_(std::move(plan)),
      agent_socket_watch_(
          loop, Fd(checked(fcntl(agent_socket_.descriptor(), F_DUPFD_CLOEXEC, 0), "copy a socket")),
          EPOLLIN, [this] { accept_rank(); }),
      spawner_(plan_, agent_socket_.address(), node) {
  if (launch_.universe_has_cores == 0) return;
  Rank& size = plan_.launch.lineage.universe_size;
  size = std::max(size, static_cast<Rank>(spawner_.capacity()));
}

void LocalJob::start(bool node_is_crowded, Fd client) {
  crowded_ = crowded_at_start_ = node_is_crowded || spawner_.crowded();
  if (client) {
    serves_client_ = true;
    return admit(ranks_.emplace_back(), std::move(client));
  }
  try {
    for (Rank local_rank = 0; local_rank < std::ssize(plan_.members); ++local_rank) {
      start_rank(local_rank);
    }
  } catch (const Error& error) {
    report(plan_.members.front().rank, {EXIT_FAILURE, error.what()});
    kill_time_ = Clock::now();
  }
}

void LocalJob::start_rank(Rank local_rank) {
  const Rank number = plan_.members[local_rank].rank;
  Spawned spawned = spawner_.spawn(local_rank);
  LocalRank& rank = ranks_.emplace_back();
  rank.number = number;
  rank.group = rank.pid = spawned.pid;
  running_[rank.pid] = number;
  for (const Stream stream : both_streams) {
    const std::size_t index = index_of(stream);
    rank.output[index].emplace(loop_, std::move(spawned.output[index]), front_, serial_of(number),
                               stream);
  }
  if (spawned.input) rank.input.emplace(loop_, std::move(spawned.input), front_, serial_of(number));
  if (launch_.size > 1) suspects_.try_emplace(plan_.members[local_rank].program, number);
}

void LocalJob::obey(Frame frame) {
  LocalRank* const one = frame.rank >= launch_.first ? find(frame.rank - launch_.first) : nullptr;
  switch (frame.kind) {
    // For one rank.
    case Kind::input:
      if (one != nullptr) one->input->add(control::as_text(frame.payload));
      return;
    case Kind::output_credit: {
      const auto credit = frame.take<OutputCredit>();
      if (one != nullptr) one->output.at(index_of(credit.stream))->add_credit(credit.bytes);
      return;
    }
    case Kind::value:
    case Kind::spawned:
      if (one != nullptr && one->connection) {
        one->connection->send(frame.kind, one->number, frame.payload);
      }
      return;

    // For all.
    case Kind::terminate: return terminate(one != nullptr ? one->number : no_rank);
    case Kind::terminate_job: return terminate(no_rank);
    case Kind::signal: {
      const auto signal = frame.take<std::int32_t>();
      for (const LocalRank& rank : ranks_) rank.signal(signal);
      if (signal == SIGKILL) let_go_of_client();
      return;
    }
    case Kind::close_output: {
      const auto stream = frame.take<Stream>();
      for (LocalRank& rank : ranks_) {
        if (auto& output = rank.output.at(index_of(stream))) output->close();
      }
      return;
    }
    case Kind::values: return table_.add(frame.payload);
    case Kind::barrier_passed:
      table_.complete();
      for (LocalRank& rank : ranks_) {
        if (rank.connection) rank.connection->attach(table_.file());
      }
      return pass_down(frame);
    case Kind::died: dead_.push_back(Frame{frame}.take<Rank>()); return pass_down(frame);
    case Kind::died_elsewhere:
      if (subscribers_ < ranks_.size())
        dead_elsewhere_.emplace_back(control::as_text(frame.payload));
      return pass_down(frame);
    default: return pass_down(frame);
  }
}

void LocalJob::pass_down(const Frame& frame) {
  const bool for_subscribers = frame.kind == Kind::died_elsewhere || frame.kind == Kind::crowded;
  for (LocalRank& rank : ranks_) {
    if (!rank.connection || (for_subscribers && !rank.subscribed)) continue;
    rank.connection->send(frame.kind, rank.number, frame.payload);
  }
}

void LocalJob::set_crowded(bool crowded) {
  if (std::exchange(crowded_, crowded) == crowded) return;
  const std::uint32_t word = crowded ? 1 : 0;
  pass_down({Kind::crowded, control::all_ranks, bytes_of(word)});
}

void LocalJob::report(Rank rank, const StartFailure& failure) {
  front_.send(Kind::not_started, serial_of(rank), bytes_of(failure.status),
              text_bytes(failure.reason));
}

void LocalJob::terminate(Rank aborter) {
  for (LocalRank& rank : ranks_) {
    if (rank.number != aborter) {
      rank.signal(SIGTERM);
    } else if (rank.connection) {
      rank.connection->close();
    }
  }
  kill_time_ = std::min(kill_time_, Clock::now() + time_to_die);
  let_go_of_client();
}

// It is not our child: the front end ends it, once all else is over.
void LocalJob::let_go_of_client() {
  if (std::exchange(serves_client_, false)) kill_time_ = Clock::now();
}

bool LocalJob::on_exit(pid_t pid, int status) {
  const auto found = running_.extract(pid);
  if (found.empty()) return false;
  const Rank rank = found.mapped();
  find(rank)->pid = 0;
  if (const auto failure = spawner_.start_failure(local_rank_of(rank))) report(rank, *failure);
  search_exited_program(rank);
  front_.send(Kind::exited, serial_of(rank), bytes_of(status));
  if (running_.empty()) kill_time_ = std::min(kill_time_, Clock::now() + time_to_linger);
  return true;
}

std::vector<pid_t> LocalJob::leftovers() const {
  std::vector<pid_t> children = children_of(getpid());
  std::erase_if(children, [&](pid_t child) {
    return std::ranges::count(ranks_, getpgid(child), &LocalRank::group) == 0;
  });
  return children;
}

void LocalJob::kill() {
  for (const LocalRank& rank : ranks_) rank.signal(SIGKILL);
  // A child of ours keeps the number of its group from being used again.
  for (const pid_t child : leftovers()) {
    if (const pid_t group = getpgid(child); group > 1) ::kill(-group, SIGKILL);
  }
}

void LocalJob::finish() {
  for (LocalRank& rank : ranks_) {
    if (rank.input) rank.input->close();
    for (auto& output : rank.output) {
      if (output) output->drain();
    }
  }
  front_.send(Kind::done, launch_.first);
}

Time LocalJob::advance() {
  if (suspects_.empty()) return kill_time_;
  if (Clock::now() < search_.next_time()) return std::min(kill_time_, search_.next_time());
  for (const auto& [program, rank] : suspects_) {
    if (const auto library = search_.in_process_tree(find(rank)->pid)) {
      report_foreign_mpi(rank, *library);
      return kill_time_;
    }
  }
  return std::min(kill_time_, search_.schedule_next());
}

// A program may be gone before any search has seen it.
void LocalJob::search_exited_program(Rank rank) {
  const Rank local_rank = local_rank_of(rank);
  const std::uint32_t program = plan_.members[local_rank].program;
  const auto suspect = suspects_.find(program);
  if (suspect == suspects_.end() || suspect->second != rank) return;
  suspects_.erase(suspect);
  const std::string listing = spawner_.list_libraries(local_rank);
  if (const auto library = search_.in_listing(listing, plan_.programs[program].directory)) {
    report_foreign_mpi(rank, *library);
  }
}

void LocalJob::report_foreign_mpi(Rank rank, const std::string& library) {
  front_.send(Kind::foreign_mpi, serial_of(rank), text_bytes(library));
  suspects_.clear();
}

void LocalJob::accept_rank() {
  auto joining = agent_socket_.answer();
  if (!joining) return;
  const Rank number = joining->rank;
  const auto turn_away = [&](Kind kind, std::string_view reason) {
    Backlog answer;
    answer.add(control::encode(kind, number, text_bytes(reason)));
    answer.flush(joining->connection.get());
  };
  LocalRank* const rank = find(number);
  if (joining->version != control::version) {
    turn_away(Kind::refused, "this program and tagwire-run are of different tagwire versions");
  } else if (rank == nullptr) {
    turn_away(Kind::refused, fmt::format("{} is {}, but no such rank was started on this node",
                                         control::rank_variable, number));
  } else if (!rank->connection) {
    rank->member = joining->pid;
    admit(*rank, std::move(joining->connection));
  } else if (descends_from(joining->pid, rank->member)) {
    turn_away(Kind::stranger, "");
  } else {
    turn_away(Kind::refused,
              fmt::format("process {} has already joined as rank {}, and a rank joins only once",
                          rank->member, number));
  }
}

void LocalJob::admit(LocalRank& rank, Fd connection) {
  const Rank local_rank = local_rank_of(rank.number);
  suspects_.erase(plan_.members[local_rank].program);
  rank.connection.emplace(
      loop_, std::move(connection), [this, &rank](Frame frame) { from_rank(rank, frame); },
      [this, &rank] {
        front_.send(Kind::disconnected, serial_of(rank.number));
        let_go_of_client();
      });
  const control::Welcome welcome{.key = launch_.key,
                                 .size = launch_.size,
                                 .local_rank = local_rank,
                                 .local_size = static_cast<Rank>(plan_.members.size()),
                                 .agent_pid = getpid(),
                                 .crowded = crowded_at_start_,
                                 .keep_going = launch_.keep_going != 0,
                                 .patience_ms = launch_.patience_ms};
  const std::string lineage =
      std::string{control::as_text(bytes_of(launch_.lineage))} + plan_.parent_value;
  rank.connection->send(Kind::welcome, rank.number, bytes_of(welcome), text_bytes(lineage));
  for (const Rank dead : dead_) rank.connection->send(Kind::died, rank.number, bytes_of(dead));
  front_.send(Kind::joined, serial_of(rank.number));
}

void LocalJob::from_rank(LocalRank& rank, Frame frame) {
  if (frame.kind == Kind::lookup) return answer_lookup(rank, frame);
  if (frame.kind == Kind::subscribe) return subscribe(rank);
  if (frame.kind == Kind::enter_barrier && !rank.subscribed && launch_.lineage.job_number > 1) {
    return report(rank.number, {EXIT_FAILURE, "its tagwire library is too old to be spawned"});
  }
  if (frame.kind <= Kind::abort || frame.kind == Kind::spawn) {
    front_.send(frame.kind, serial_of(rank.number), frame.payload);
  }
}

void LocalJob::subscribe(LocalRank& rank) {
  if (std::exchange(rank.subscribed, true)) return;
  for (const std::string& death : dead_elsewhere_) {
    rank.connection->send(Kind::died_elsewhere, rank.number, text_bytes(death));
  }
  if (++subscribers_ == ranks_.size()) dead_elsewhere_.clear();
  if (crowded_ == crowded_at_start_) return;
  rank.connection->send(Kind::crowded, rank.number, bytes_of(std::uint32_t{crowded_}));
}

// For ranks that have not mapped the table, as older libraries never do.
void LocalJob::answer_lookup(LocalRank& asker, Frame frame) {
  try {
    const auto owner = frame.take<Rank>();
    asker.connection->send(
        Kind::value, asker.number,
        control::find_value(table_.bytes(), owner, control::as_text(frame.payload)));
  } catch (const Error& error) {
    asker.connection->send(Kind::refused, asker.number, text_bytes(error.what()));
  }
}

Rank LocalJob::local_rank_of(Rank rank) const {
  const auto& members = plan_.members;
  return static_cast<Rank>(std::ranges::lower_bound(members, rank, {}, &NodePlan::Member::rank) -
                           members.begin());
}

LocalJob::LocalRank* LocalJob::find(Rank rank) {
  const Rank local_rank = local_rank_of(rank);
  const bool found = local_rank < std::ssize(ranks_) && ranks_[local_rank].number == rank;
  return found ? &ranks_[local_rank] : nullptr;
}

}  // namespace tagwire::run
