#include "tools/run/agent.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <map>

#include "lib/base/local_socket.hpp"
#include "tools/run/local_job.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/signals.hpp"
#include "tools/run/survey.hpp"

namespace tagwire::run {
namespace {

using control::text_bytes;

class Agent {
 public:
  Agent(EventLoop& loop, Channel& front, Fd client)
      : loop_(loop),
        front_(front),
        client_(std::move(client)),
        signals_(loop_, [this](int signal) { on_signal(signal); }) {
    checked(getrlimit(RLIMIT_NOFILE, &node_.descriptor_limit), "read the limit on open files");
  }

  void run() {
    while (front_.is_open()) {
      Time deadline = next_beat_;
      for (auto& entry : jobs_) deadline = std::min(deadline, entry.second.advance());
      loop_.turn(deadline);
      if (Clock::now() >= next_beat_) beat();
      finish_jobs();
      const bool crowded = is_crowded();
      for (auto& entry : jobs_) entry.second.set_crowded(crowded);
    }
    for (auto& entry : jobs_) entry.second.kill();
    kill_descendants();
  }

  void obey(Frame frame) {
    silent_beats_ = 0;
    if (frame.kind == Kind::heartbeat) return;
    if (frame.kind == Kind::launch) return launch(NodePlan::parse(frame));
    if (frame.kind == Kind::signal) suspended_ = Frame{frame}.take<std::int32_t>() == SIGTSTP;
    if (frame.rank == control::all_ranks || frame.kind == Kind::terminate) {
      for (auto& entry : jobs_) entry.second.obey(frame);
    } else if (LocalJob* job = holder_of(jobs_, frame.rank)) {
      job->obey(frame);
    }
  }

 private:
  /// Gives up on a relay that has fallen silent, unless the jobs are stopped.
  void beat() {
    next_beat_ = Clock::now() + beat_interval;
    if (front_.flushed()) front_.send(Kind::heartbeat, control::all_ranks);
    if (!suspended_ && ++silent_beats_ > most_silent_beats_) front_.close();
  }

  void launch(NodePlan plan) {
    const Launch launch = plan.launch;
    const Rank serial = launch.first + plan.members.front().rank;
    most_silent_beats_ = launch.most_silent_beats;
    if (most_silent_beats_ != 0 && next_beat_ == never) next_beat_ = Clock::now();
    try {
      if (launch.is_survey != 0) {
        const std::int32_t ranks = capacity_of_this_host(launch.placement, plan.cpu_lists.job);
        return front_.send(Kind::capacity, serial, bytes_of(ranks));
      }
      if (!node_.cores) node_.cores = Placement::discover_cores(launch.placement);
      const bool crowded = is_crowded();
      jobs_.try_emplace(launch.first, loop_, front_, std::move(plan), node_)
          .first->second.start(crowded, std::move(client_));
    } catch (const Error& error) {
      front_.send(Kind::not_started, serial, bytes_of(std::int32_t{EXIT_FAILURE}),
                  text_bytes(error.what()));
      front_.send(Kind::done, launch.first);
    }
  }

  [[nodiscard]] bool is_crowded() const {
    return std::ranges::any_of(jobs_, [](const auto& entry) { return entry.second.crowds(); });
  }

  // What has left its rank's process group cannot be traced to a job, and goes with the last one.
  void finish_jobs() {
    for (auto it = jobs_.begin(); it != jobs_.end();) {
      LocalJob& job = it->second;
      const bool is_last = jobs_.size() == 1;
      const bool is_due = Clock::now() >= job.kill_time();
      if (!is_due && (job.is_running() || (is_last ? has_children() : !job.leftovers().empty()))) {
        ++it;
        continue;
      }
      if (is_due) job.kill();
      if (is_last) kill_descendants();
      job.finish();
      it = jobs_.erase(it);
    }
  }

  void on_signal(int signal) {
    if (is_interrupt(signal)) front_.send(Kind::signal, control::all_ranks, bytes_of(signal));
    if (signal != SIGCHLD) return;
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
      for (auto& entry : jobs_) {
        if (entry.second.on_exit(pid, status)) break;
      }
    }
  }

  EventLoop& loop_;
  Channel& front_;
  Fd client_;  ///< Until the first job has it.
  SignalWatch signals_;
  NodeSetting node_;
  std::map<Rank, LocalJob> jobs_;  ///< By their first serials.
  Time next_beat_ = never;
  std::uint32_t most_silent_beats_ = 0;
  std::uint32_t silent_beats_ = 0;
  bool suspended_ = false;
};

int serve(Fd socket, Fd client) noexcept {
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
      agent.emplace(loop, front, std::move(client)).run();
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

Child start_agent(int client) {
  auto [ours, theirs] = stream_pair();
  const pid_t pid = checked(fork(), "start the node's agent");
  if (pid == 0) {
    ours.reset();
    _exit(serve(std::move(theirs), Fd{client}));
  }
  return {pid, std::move(ours), {}};
}

}  // namespace tagwire::run
