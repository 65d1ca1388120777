#include "tools/run/front_end.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <set>

#include "tools/run/job_streams.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/roster.hpp"
#include "tools/run/signals.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;
using control::all_ranks;
using control::as_text;
using control::text_bytes;

/// Signals this close together are one request: timeout(1) signals both us and our group.
constexpr auto same_interrupt = 200ms;
/// How long an interrupted runner waits for a reader that does not take the last output.
constexpr auto time_to_flush = 1s;

bool same_file(int one, int other) {
  struct stat first {};
  struct stat second {};
  return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

class FrontEnd {
 public:
  FrontEnd(const Options& options, Fd agent)
      : options_(options),
        agent_(
            loop_, std::move(agent), [this](Frame frame) { on_frame(frame); },
            [this] { on_agent_closed(); }),
        signals_(loop_, [this](int signal) { on_signal(signal); }),
        roster_(options.ranks) {
    launch();
    input_.emplace(loop_, agent_);
    out_.emplace(loop_, STDOUT_FILENO, agent_, [this](int error) { lose(Stream::out, error); });
    if (same_file(STDOUT_FILENO, STDERR_FILENO)) return;
    err_.emplace(loop_, STDERR_FILENO, agent_, [this](int error) { lose(Stream::err, error); });
  }

  Outcome run() {
    while (!done_) {
      wait(std::min(kill_time_, interrupt_ == 0 ? roster_.verdict_time() : never));
      enforce_deadlines(Clock::now());
    }
    JobOutput& out = output(Stream::out);
    JobOutput& err = output(Stream::err);
    out.end_ranks();
    err.end_ranks();
    if (interrupt_ != 0) give_up_time_ = Clock::now() + time_to_flush;

    // The verdict is the last line, and only a failure to write may follow it.
    flush_while([&] { return err.holds_rank_output(); });
    const int status = announce_verdict();
    out.finish();
    flush_while([&] { return !out.finished(); });
    err.finish();
    flush_while([&] { return !err.finished(); });
    return {status != 0 ? status : status_of_output_, interrupt_};
  }

 private:
  void launch() {
    const Launch launch{.key = random_word(),
                        .size = options_.ranks,
                        .first_rank = 0,
                        .local_size = options_.ranks,
                        .binding = options_.binding,
                        .terminal_output = isatty(STDOUT_FILENO) != 0 ? 1U : 0U,
                        .explain = options_.explain ? 1U : 0U};
    std::string command;
    for (const std::string& argument : options_.command) command += argument + '\0';
    agent_.send(Kind::launch, all_ranks, bytes_of(launch), text_bytes(command));
  }

  void wait(Time deadline) {
    deadline = std::min(deadline, out_->advance());
    if (err_) deadline = std::min(deadline, err_->advance());
    loop_.turn(deadline);
  }

  void flush_while(const std::function<bool()>& unfinished) {
    while (unfinished() && Clock::now() < give_up_time_) wait(give_up_time_);
    if (unfinished()) status_of_output_ = 128 + interrupt_;
  }

  void enforce_deadlines(Time now) {
    if (now >= kill_time_) {
      kill_time_ = never;
      killed_ = true;
      forward(SIGKILL);
    }
    // After an interrupt, one rank's end does not cut short the others' handlers.
    if (interrupt_ == 0 && now >= roster_.verdict_time()) {
      roster_.close();
      const Failure& failure = *roster_.verdict();
      agent_.send(Kind::terminate,
                  failure.grade == Failure::Grade::abort ? failure.rank : all_ranks);
    }
  }

  void on_frame(Frame frame) {
    const Rank rank = frame.rank;
    const Time now = Clock::now();
    switch (frame.kind) {
      case Kind::joined: return roster_.joined(rank);
      case Kind::publish: return publish(rank, as_text(frame.payload));
      case Kind::lookup: return lookup(frame);
      case Kind::enter_barrier: return enter_barrier(frame.take<std::uint64_t>(), now);
      case Kind::finalize: roster_.finalized(rank); return agent_.send(Kind::value, rank);
      case Kind::abort: {
        const auto code = frame.take<std::int32_t>();
        roster_.aborted(rank, code, as_text(frame.payload), now);
        if (interrupt_ != 0) agent_.send(Kind::terminate, rank);
        return;
      }
      case Kind::disconnected: return roster_.disconnected(rank, now);
      case Kind::exited: return roster_.exited(rank, frame.take<std::int32_t>(), now);
      case Kind::not_started: {
        const auto status = frame.take<std::int32_t>();
        return roster_.not_started(rank, status, as_text(frame.payload), now);
      }
      case Kind::output: {
        const auto stream = frame.take<Stream>();
        return output(stream).add({rank, stream}, as_text(frame.payload));
      }
      case Kind::input_credit: return input_->add_credit(frame.take<std::uint32_t>());
      case Kind::signal: return on_signal(frame.take<std::int32_t>());
      case Kind::done: done_ = true; return;
      default: throw Error(Errc::peer_failed, "the node's agent sent an unknown message");
    }
  }

  void enter_barrier(std::uint64_t vote, Time now) {
    votes_.insert(vote);
    if (!roster_.entered_barrier(now)) return;
    const std::uint8_t unanimous = std::exchange(votes_, {}).size() == 1 ? 1 : 0;
    agent_.send(Kind::barrier_passed, all_ranks, bytes_of(unanimous));
  }

  void publish(Rank rank, std::string_view entry) {
    const std::size_t end = entry.find('\0');
    values_[{rank, std::string(entry.substr(0, end))}] = entry.substr(end + 1);
  }

  void lookup(Frame frame) {
    const auto owner = frame.take<Rank>();
    const std::string name(as_text(frame.payload));
    const auto found = values_.find({owner, name});
    if (found != values_.end())
      return agent_.send(Kind::value, frame.rank, text_bytes(found->second));
    agent_.send(Kind::refused, frame.rank,
                text_bytes(fmt::format("rank {} has not published '{}'", owner, name)));
  }

  void on_agent_closed() {
    if (done_) return;
    done_ = agent_lost_ = true;
    // Children in our own session came with the shell that became us, as in `> >(tee log)`.
    kill_descendants(getsid(0));
  }

  void on_signal(int signal) {
    if (is_interrupt(signal)) {
      interrupt(signal, Clock::now());
    } else if (signal == SIGQUIT) {
      output(Stream::err).say(roster_.summary());
    } else if (signal != SIGCHLD) {
      forward(signal);
      if (signal == SIGTSTP) raise(SIGSTOP);
    }
  }

  void interrupt(int signal, Time now) {
    if (done_) give_up_time_ = now;
    if (interrupt_ != 0) {
      if (now > interrupted_at_ + same_interrupt) kill_time_ = now;
      return;
    }
    interrupt_ = signal;
    interrupted_at_ = now;
    failed_before_interrupt_ = roster_.verdict().has_value();
    kill_time_ = now + options_.kill_after;
    forward(signal);
  }

  void forward(std::int32_t signal) { agent_.send(Kind::signal, all_ranks, bytes_of(signal)); }

  void lose(Stream lost, int error) {
    for (const Stream stream : both_streams) {
      if (&output(stream) == &output(lost))
        agent_.send(Kind::close_output, all_ranks, bytes_of(stream));
    }
    output_closed_ = true;
    if (error == EPIPE) return;
    status_of_output_ = 1;
    output(Stream::err).say(fmt::format("cannot write the job's output: {}", error_text(error)));
  }

  int announce_verdict() {
    JobOutput& err = output(Stream::err);
    if (agent_lost_) {
      err.say("the node's agent (tagwire-agent) died, so all ranks were killed");
      return 1;
    }
    const auto& failure = roster_.verdict();
    if (!failure) return 0;
    if (interrupt_ != 0 && !failed_before_interrupt_ && failure->signal != 0) {
      err.say(fmt::format("the job was ended by {}{}", describe_signal(interrupt_),
                          killed_ ? "; ranks that did not exit were killed" : ""));
      return 128 + interrupt_;
    }
    // `| head` ends a job as quietly as it ends any program.
    if (output_closed_ && failure->signal == SIGPIPE) {
      return status_of_output_ != 0 ? status_of_output_ : failure->status;
    }
    err.say(failure->text);
    return failure->status;
  }

  JobOutput& output(Stream stream) { return stream == Stream::err && err_ ? *err_ : *out_; }

  const Options& options_;
  EventLoop loop_;
  Channel agent_;
  SignalWatch signals_;
  Roster roster_;
  std::map<std::pair<Rank, std::string>, std::string> values_;
  std::set<std::uint64_t> votes_;

  std::optional<JobInput> input_;
  std::optional<JobOutput> out_;
  std::optional<JobOutput> err_;  ///< Absent if both streams go to one file.
  bool output_closed_ = false;
  int status_of_output_ = 0;  ///< Not zero if output was lost against the reader's will.

  int interrupt_ = 0;
  Time interrupted_at_;
  bool failed_before_interrupt_ = false;
  Time kill_time_ = never;
  bool killed_ = false;
  Time give_up_time_ = never;

  bool done_ = false;
  bool agent_lost_ = false;
};

}  // namespace

Outcome run_front_end(const Options& options, Fd agent) {
  return FrontEnd(options, std::move(agent)).run();
}

}  // namespace tagwire::run
