#include "tools/run/front_end.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/bootstrap/value_table.hpp"
#include "tools/run/foreign_mpi.hpp"
#include "tools/run/inquiry.hpp"
#include "tools/run/job_streams.hpp"
#include "tools/run/output_files.hpp"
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
/// As timeout(1) has it.
constexpr int timeout_status = 124;

bool same_file(int one, int other) {
  struct stat first {};
  struct stat second {};
  return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

std::optional<OutputFiles> output_files_for(const Options& options) {
  if (options.output_directory.empty()) return std::nullopt;
  return OutputFiles{options.output_directory, options.ranks};
}

class FrontEnd {
 public:
  FrontEnd(const Options& options, Child local)
      : options_(options),
        files_(output_files_for(options)),
        nodes_(loop_, options, std::move(local),
               {[this](Frame frame) { on_frame(frame); },
                [this](const Share& share, const std::string& text, bool took_part) {
                  on_lost(share, text, took_part);
                }}),
        signals_(loop_, [this](int signal) { on_signal(signal); }),
        rank_table_(options.ranks, options.keep_going,
                    [this](Rank rank) { return nodes_.where(rank); }),
        inquiry_(rank_table_, options.ranks, options.deadlock_after / 2,
                 [this](std::uint32_t round) {
                   nodes_.send(Kind::question, all_ranks, bytes_of(round));
                 }),
        time_limit_(options.timeout ? Clock::now() + *options.timeout : never) {
    if (options.input_rank != no_rank)
      input_.emplace(loop_, nodes_, options.input_rank, options.ranks);
    const auto open = [&](std::optional<JobOutput>& output, int fd, Stream stream) {
      output.emplace(loop_, fd, nodes_, options.tag_output,
                     [this, stream](int error) { lose(stream, error); });
    };
    open(out_, STDOUT_FILENO, Stream::out);
    if (!same_file(STDOUT_FILENO, STDERR_FILENO)) open(err_, STDERR_FILENO, Stream::err);
  }

  Outcome run() {
    while (!nodes_.done()) {
      wait(std::min({nodes_.advance(), kill_time_, time_limit_, inquiry_.deadline(),
                     interrupt_ == 0 ? rank_table_.verdict_time() : never}));
      follow_rank_table();
      follow_inquiry(Clock::now());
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
      nodes_.give_up_on_strangers();
    }
    // After an interrupt, one rank's end does not cut short the others' handlers.
    if (interrupt_ == 0 && now >= rank_table_.verdict_time()) {
      rank_table_.close();
      const Failure& failure = *rank_table_.verdict();
      nodes_.give_up_on_strangers();
      nodes_.broadcast(Kind::terminate,
                       failure.grade == Failure::Grade::abort ? failure.rank : all_ranks);
    }
  }

  void on_frame(Frame frame) {
    obey(frame);
    const Kind kind = frame.kind;
    if (kind == Kind::finalize || kind == Kind::abort || kind == Kind::disconnected ||
        kind == Kind::exited) {
      inquiry_.on_change(frame.rank);
    }
  }

  void obey(Frame frame) {
    const Rank rank = frame.rank;
    const Time now = Clock::now();
    switch (frame.kind) {
      case Kind::joined: return rank_table_.joined(rank);
      case Kind::publish: return publish(rank, as_text(frame.payload));
      case Kind::enter_barrier:
        votes_[rank] = frame.take<std::uint64_t>();
        return rank_table_.entered_barrier(rank, now);
      case Kind::report: return inquiry_.on_report(rank, control::Report::parse(frame.payload));
      case Kind::finalize: rank_table_.finalized(rank); return nodes_.send(Kind::value, rank);
      case Kind::abort: {
        const auto code = frame.take<std::int32_t>();
        rank_table_.aborted(rank, code, as_text(frame.payload), now);
        if (interrupt_ != 0) nodes_.broadcast(Kind::terminate, rank);
        return;
      }
      case Kind::disconnected: return rank_table_.disconnected(rank, now);
      case Kind::exited: return rank_table_.exited(rank, frame.take<std::int32_t>(), now);
      case Kind::not_started: {
        const auto status = frame.take<std::int32_t>();
        return rank_table_.not_started(rank, status, as_text(frame.payload), now);
      }
      case Kind::output: {
        const auto stream = frame.take<Stream>();
        return take_output(rank, stream, as_text(frame.payload));
      }
      case Kind::input_credit: return input_->add_credit(rank, frame.take<std::uint32_t>());
      case Kind::foreign_mpi:
        if (std::exchange(warned_of_foreign_mpi_, true)) return;
        return output(Stream::err)
            .say(foreign_mpi_warning(rank, std::string{as_text(frame.payload)}));
      case Kind::signal: return on_signal(frame.take<std::int32_t>());
      default: throw Error(Errc::peer_failed, "the node's agent sent an unknown message");
    }
  }

  void take_output(Rank rank, Stream stream, std::string_view bytes) {
    try {
      if (files_) files_->add(rank, stream, bytes);
    } catch (const Error& error) {
      files_.reset();
      status_of_output_ = 1;
      output(Stream::err).say(fmt::format("{}; further output goes to no file", error.what()));
    }
    if (!files_ || !options_.output_only_to_files) return output(stream).add({rank, stream}, bytes);
    const OutputCredit credit{stream, static_cast<std::uint32_t>(bytes.size())};
    if (!bytes.empty()) nodes_.send(Kind::output_credit, rank, bytes_of(credit));
  }

  void follow_rank_table() {
    for (const Failure& death : rank_table_.take_deaths()) {
      if (!death.text.empty() && death.text != last_death_)
        output(Stream::err).say(death.text + "; the job goes on");
      last_death_ = death.text;
      nodes_.send(Kind::died, all_ranks, bytes_of(death.rank));
    }
    if (!rank_table_.take_full_barrier()) return;
    if (std::exchange(values_changed_, false)) send_values();
    // The dead side with the first of the living.
    std::vector<std::uint64_t> votes(options_.ranks, votes_.begin()->second);
    for (const auto& [rank, vote] : std::exchange(votes_, {})) votes[rank] = vote;
    const std::vector<std::int32_t> node_ids = node_ids_of(votes);
    nodes_.send(Kind::barrier_passed, all_ranks, std::as_bytes(std::span{node_ids}));
  }

  void follow_inquiry(Time now) {
    if (now >= time_limit_) {
      time_limit_ = never;
      out_of_time_ = true;
      inquiry_.want_dump(now);
    }
    const auto finding = inquiry_.advance(now);
    if (!finding) return;
    JobOutput& err = output(Stream::err);
    err.say(finding->deadlock ? "deadlock: every rank waits, and no message is on its way"
                              : rank_table_.summary());
    for (const std::string& line : finding->dump) err.say("  " + line);
    if (out_of_time_) {
      rank_table_.fail(timeout_status, "the job was ended because it ran past --timeout", now);
    } else if (finding->deadlock && options_.end_on_deadlock) {
      rank_table_.fail(EXIT_FAILURE,
                       "the job was ended for a deadlock (--on-deadlock=wait keeps it)", now);
    }
  }

  void publish(Rank rank, std::string_view entry) {
    rank_table_.published(rank);
    const std::size_t end = entry.find('\0');
    values_[{rank, std::string(entry.substr(0, end))}] = entry.substr(end + 1);
    values_changed_ = true;
  }

  void send_values() {
    constexpr std::size_t piece = 1 << 20;
    const std::vector<std::byte> table = control::table_of(values_, options_.ranks);
    for (std::size_t start = 0; start < table.size(); start += piece) {
      nodes_.send(Kind::values, all_ranks,
                  Bytes{table}.subspan(start, std::min(piece, table.size() - start)));
    }
  }

  void on_lost(const Share& share, const std::string& text, bool took_part) {
    const Time now = Clock::now();
    // A host that never took part is a mistake, and no death to survive.
    if (!options_.keep_going || !took_part) rank_table_.fail(EXIT_FAILURE, text, now);
    for (const auto& member : share.members) {
      rank_table_.lost(member.rank, text, now);
      if (input_) input_->add_credit(member.rank, 0);
      inquiry_.on_change(member.rank);
    }
  }

  void on_signal(int signal) {
    if (is_interrupt(signal)) {
      interrupt(signal, Clock::now());
    } else if (signal == SIGQUIT) {
      inquiry_.want_dump(Clock::now());
    } else if (signal != SIGCHLD) {
      forward(signal);
      if (signal == SIGTSTP) raise(SIGSTOP);
    }
  }

  void interrupt(int signal, Time now) {
    if (nodes_.done()) give_up_time_ = now;
    if (interrupt_ != 0) {
      if (now > interrupted_at_ + same_interrupt) kill_time_ = now;
      return;
    }
    interrupt_ = signal;
    interrupted_at_ = now;
    failed_before_interrupt_ = rank_table_.verdict().has_value();
    kill_time_ = now + options_.kill_after;
    forward(signal);
  }

  void forward(std::int32_t signal) { nodes_.send(Kind::signal, all_ranks, bytes_of(signal)); }

  void lose(Stream lost, int error) {
    for (const Stream stream : both_streams) {
      if (&output(stream) == &output(lost))
        nodes_.send(Kind::close_output, all_ranks, bytes_of(stream));
    }
    output_closed_ = true;
    if (error == EPIPE) return;
    status_of_output_ = 1;
    output(Stream::err).say(fmt::format("cannot write the job's output: {}", error_text(error)));
  }

  int announce_verdict() {
    JobOutput& err = output(Stream::err);
    const auto& failure = rank_table_.verdict();
    if (!failure) return killed_ ? 128 + interrupt_ : 0;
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
  std::optional<OutputFiles> files_;
  EventLoop loop_;
  Nodes nodes_;
  SignalWatch signals_;
  RankTable rank_table_;
  Inquiry inquiry_;
  Time time_limit_;
  bool out_of_time_ = false;
  bool warned_of_foreign_mpi_ = false;
  std::string last_death_;
  control::Values values_;
  bool values_changed_ = false;
  std::map<Rank, std::uint64_t> votes_;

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
};

}  // namespace

Outcome run_front_end(const Options& options, Child local) {
  return FrontEnd(options, std::move(local)).run();
}

}  // namespace tagwire::run
