#include "tools/run/agent.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <deque>
#include <map>
#include <unordered_map>

#include "lib/base/local_socket.hpp"
#include "tools/run/foreign_mpi.hpp"
#include "tools/run/node_table.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/rank_streams.hpp"
#include "tools/run/signals.hpp"
#include "tools/run/spawner.hpp"
#include "tools/run/survey.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;
using control::text_bytes;

/// Between SIGTERM and SIGKILL when a job has failed.
constexpr auto time_to_die = 300ms;
/// For what the ranks leave running, such as a `tee` that is still writing their log.
constexpr auto time_to_linger = 500ms;

struct LocalRank {
  pid_t pid = 0;     ///< What we started; 0 once it is reaped.
  pid_t member = 0;  ///< What joined, which differs under a wrapper.
  std::optional<Channel> connection;
  std::optional<RankInput> input;
  std::array<std::optional<RankOutput>, 2> output;

  void signal(int number) const {
    if (pid != 0 && kill(-pid, number) < 0) kill(pid, number);
  }
};

class Agent {
 public:
  Agent(EventLoop& loop, Channel& front)
      : loop_(loop),
        front_(front),
        signals_(loop_, [this](int signal) { on_signal(signal); }),
        agent_socket_watch_(
            loop_,
            Fd(checked(fcntl(agent_socket_.descriptor(), F_DUPFD_CLOEXEC, 0), "copy a socket")),
            EPOLLIN, [this] { accept_rank(); }) {}

  void run() {
    while (front_.is_open() && !over_) {
      wait(std::min(kill_time_, search_for_foreign_mpi()));
      if (Clock::now() >= kill_time_) over_ = true;
    }
    for (const LocalRank& rank : ranks_) rank.signal(SIGKILL);
    kill_descendants();
    spawner_.reset();  // Frees the cores now: the reader of the output may take its time.
    for (LocalRank& rank : ranks_) {
      for (auto& output : rank.output) output->drain();
    }
    running_.clear();
    for (LocalRank& rank : ranks_) rank.pid = 0;
    agent_socket_watch_.close();
    front_.send(Kind::done, control::all_ranks);
    while (front_.is_open() && !front_.flushed()) wait(never);
  }

  void obey(Frame frame) {
    silent_beats_ = 0;
    switch (frame.kind) {
      case Kind::launch: return launch(frame);
      case Kind::heartbeat: return;
      case Kind::terminate: return terminate(frame.rank);
      case Kind::signal: {
        const auto signal = frame.take<std::int32_t>();
        suspended_ = signal == SIGTSTP;
        for (const LocalRank& rank : ranks_) rank.signal(signal);
        return;
      }
      case Kind::input:
        if (is_local(frame.rank)) local(frame.rank).input->add(control::as_text(frame.payload));
        return;
      case Kind::output_credit: {
        const auto credit = frame.take<OutputCredit>();
        return local(frame.rank).output.at(index_of(credit.stream))->add_credit(credit.bytes);
      }
      case Kind::close_output: {
        const auto stream = frame.take<Stream>();
        for (LocalRank& rank : ranks_) rank.output.at(index_of(stream))->close();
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
      default: return pass_down(frame);
    }
  }

 private:
  /// Gives up on a relay that has fallen silent, unless the job is stopped.
  void wait(Time deadline) {
    loop_.turn(std::min(deadline, next_beat_));
    if (Clock::now() < next_beat_) return;
    next_beat_ = Clock::now() + beat_interval;
    if (front_.flushed()) front_.send(Kind::heartbeat, control::all_ranks);
    if (!suspended_ && ++silent_beats_ > launch_.most_silent_beats) front_.close();
  }

  void pass_down(const Frame& frame) {
    const auto deliver = [&](LocalRank& rank) {
      if (rank.connection) rank.connection->send(frame.kind, frame.rank, frame.payload);
    };
    if (frame.rank != control::all_ranks) return deliver(local(frame.rank));
    for (LocalRank& rank : ranks_) deliver(rank);
  }

  void launch(Frame frame) {
    plan_ = NodePlan::parse(frame);
    if (launch_.most_silent_beats != 0) next_beat_ = Clock::now();
    try {
      if (launch_.is_survey != 0) return answer_survey();
      spawner_.emplace(plan_, agent_socket_.address());
      for (Rank local_rank = 0; local_rank < std::ssize(plan_.members); ++local_rank)
        start(local_rank);
    } catch (const Error& error) {
      report(plan_.members.front().rank, {EXIT_FAILURE, error.what()});
      over_ = true;
    }
  }

  void answer_survey() {
    const std::int32_t ranks = capacity_of_this_host(launch_.placement, plan_.cpu_lists.job);
    front_.send(Kind::capacity, plan_.members.front().rank, bytes_of(ranks));
    over_ = true;
  }

  void start(Rank local_rank) {
    const Rank number = plan_.members[local_rank].rank;
    Spawned spawned = spawner_->spawn(local_rank);
    LocalRank& rank = ranks_.emplace_back();
    rank.pid = spawned.pid;
    running_[rank.pid] = number;
    for (const Stream stream : both_streams) {
      const std::size_t index = index_of(stream);
      rank.output[index].emplace(loop_, std::move(spawned.output[index]), front_, number, stream);
    }
    if (spawned.input) rank.input.emplace(loop_, std::move(spawned.input), front_, number);
    if (launch_.size > 1) suspects_.try_emplace(plan_.members[local_rank].program, number);
  }

  /// Returns when to search again.
  Time search_for_foreign_mpi() {
    if (suspects_.empty()) return never;
    if (Clock::now() < search_.next_time()) return search_.next_time();
    for (const auto& [program, rank] : suspects_) {
      if (const auto library = search_.in_process_tree(local(rank).pid)) {
        report_foreign_mpi(rank, *library);
        return never;
      }
    }
    return search_.schedule_next();
  }

  /// A program may be gone before any search has seen it.
  void search_exited_program(Rank rank) {
    const Rank local_rank = local_rank_of(rank);
    const std::uint32_t program = plan_.members[local_rank].program;
    const auto suspect = suspects_.find(program);
    if (suspect == suspects_.end() || suspect->second != rank) return;
    suspects_.erase(suspect);
    const std::string listing = spawner_->list_libraries(local_rank);
    if (const auto library = search_.in_listing(listing, plan_.programs[program].directory)) {
      report_foreign_mpi(rank, *library);
    }
  }

  void report_foreign_mpi(Rank rank, const std::string& library) {
    front_.send(Kind::foreign_mpi, rank, text_bytes(library));
    suspects_.clear();
  }

  void report(Rank rank, const StartFailure& failure) {
    front_.send(Kind::not_started, rank, bytes_of(failure.status), text_bytes(failure.reason));
  }

  void terminate(Rank aborter) {
    LocalRank* spared = is_local(aborter) ? &local(aborter) : nullptr;
    for (const LocalRank& rank : ranks_) {
      if (&rank != spared) rank.signal(SIGTERM);
    }
    if (spared != nullptr && spared->connection) spared->connection->close();
    kill_time_ = std::min(kill_time_, Clock::now() + time_to_die);
  }

  void on_signal(int signal) {
    if (is_interrupt(signal)) front_.send(Kind::signal, control::all_ranks, bytes_of(signal));
    if (signal == SIGCHLD) reap();
  }

  void reap() {
    int status = 0;
    pid_t pid = 0;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
      const auto found = running_.extract(pid);
      if (found.empty()) continue;
      const Rank rank = found.mapped();
      local(rank).pid = 0;
      if (const auto failure = spawner_->start_failure(local_rank_of(rank))) {
        report(rank, *failure);
      }
      search_exited_program(rank);
      front_.send(Kind::exited, rank, bytes_of(status));
      if (running_.empty()) kill_time_ = std::min(kill_time_, Clock::now() + time_to_linger);
    }
    if (pid < 0 && !ranks_.empty()) over_ = true;  // No child is left.
  }

  void accept_rank() {
    auto joining = agent_socket_.answer();
    if (!joining) return;
    const Rank number = joining->rank;
    const auto turn_away = [&](Kind kind, std::string_view reason) {
      Backlog answer;
      answer.add(control::encode(kind, number, text_bytes(reason)));
      answer.flush(joining->connection.get());
    };
    if (joining->version != control::version) {
      turn_away(Kind::refused, "this program and tagwire-run are of different tagwire versions");
    } else if (!is_local(number)) {
      turn_away(Kind::refused, fmt::format("{} is {}, but no such rank was started on this node",
                                           control::rank_variable, number));
    } else if (!local(number).connection) {
      admit(std::move(*joining));
    } else if (descends_from(joining->pid, local(number).member)) {
      turn_away(Kind::stranger, "");
    } else {
      turn_away(Kind::refused,
                fmt::format("process {} has already joined as rank {}, and a rank joins only once",
                            local(number).member, number));
    }
  }

  void admit(control::JoiningRank joining) {
    const Rank number = joining.rank;
    LocalRank& rank = local(number);
    rank.member = joining.pid;
    suspects_.erase(plan_.members[local_rank_of(number)].program);
    rank.connection.emplace(
        loop_, std::move(joining.connection),
        [this, number](Frame frame) {
          if (frame.kind == Kind::lookup) return answer_lookup(number, frame);
          if (frame.kind <= Kind::abort) front_.send(frame.kind, number, frame.payload);
        },
        [this, number] { front_.send(Kind::disconnected, number); });
    const control::Welcome welcome{.key = launch_.key,
                                   .size = launch_.size,
                                   .local_rank = local_rank_of(number),
                                   .local_size = static_cast<Rank>(plan_.members.size()),
                                   .agent_pid = getpid(),
                                   .crowded = spawner_->crowded(),
                                   .keep_going = launch_.keep_going != 0,
                                   .patience_ms = launch_.patience_ms};
    rank.connection->send(Kind::welcome, number, bytes_of(welcome));
    for (const Rank dead : dead_) rank.connection->send(Kind::died, number, bytes_of(dead));
    front_.send(Kind::joined, number);
  }

  /// For ranks that have not mapped the table, as older libraries never do.
  void answer_lookup(Rank asker, Frame frame) {
    Channel& connection = *local(asker).connection;
    try {
      const auto owner = frame.take<Rank>();
      connection.send(Kind::value, asker,
                      control::find_value(table_.bytes(), owner, control::as_text(frame.payload)));
    } catch (const Error& error) {
      connection.send(Kind::refused, asker, text_bytes(error.what()));
    }
  }

  [[nodiscard]] bool is_local(Rank rank) const {
    const Rank local_rank = local_rank_of(rank);
    return local_rank < std::ssize(ranks_) && plan_.members[local_rank].rank == rank;
  }

  [[nodiscard]] Rank local_rank_of(Rank rank) const {
    const auto& members = plan_.members;
    return static_cast<Rank>(std::ranges::lower_bound(members, rank, {}, &NodePlan::Member::rank) -
                             members.begin());
  }

  LocalRank& local(Rank rank) { return ranks_.at(local_rank_of(rank)); }

  EventLoop& loop_;
  Channel& front_;
  SignalWatch signals_;
  control::AgentSocket agent_socket_;
  Watch agent_socket_watch_;
  NodePlan plan_;
  const Launch& launch_ = plan_.launch;
  std::optional<Spawner> spawner_;
  std::deque<LocalRank> ranks_;
  std::unordered_map<pid_t, Rank> running_;
  NodeTable table_;
  ForeignMpiSearch search_;
  std::map<std::uint32_t, Rank> suspects_;  ///< The first rank of each program that has not joined.
  std::vector<Rank> dead_;                  ///< For those that have yet to join.
  Time kill_time_ = never;
  bool over_ = false;
  Time next_beat_ = never;
  std::uint32_t silent_beats_ = 0;
  bool suspended_ = false;
};

int serve(Fd socket) noexcept {
  try {
    // A session and a name of its own: what kills the front end by group or by name spares us.
    setsid();
    prctl(PR_SET_NAME, "tagwire-agent");
    adopt_orphans();
    EventLoop loop;
    std::optional<Agent> agent;
    Channel front(
        loop, std::move(socket), [&](Frame frame) { agent->obey(frame); }, [] {});
    try {
      agent.emplace(loop, front).run();
    } catch (const std::exception& error) {
      front.send(Kind::last_words, control::all_ranks, text_bytes(error.what()));
      throw;
    }
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    kill_descendants();
    warn(error.what());
    return EXIT_FAILURE;
  }
}

}  // namespace

Child start_agent() {
  auto [ours, theirs] = stream_pair();
  const pid_t pid = checked(fork(), "start the node's agent");
  if (pid == 0) {
    ours.reset();
    _exit(serve(std::move(theirs)));
  }
  return {pid, std::move(ours), {}};
}

}  // namespace tagwire::run
