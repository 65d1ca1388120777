#include "tools/run/front_end.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>

#include "tools/run/foreign_mpi.hpp"
#include "tools/run/inquiry.hpp"
#include "tools/run/job_streams.hpp"
#include "tools/run/signals.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;
using control::all_ranks;
using control::as_text;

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

class FrontEnd {
 public:
  FrontEnd(const Options& options, Child local)
      : options_(options),
        nodes_(loop_, options, std::move(local),
               {[this](Rank host, Frame frame) { on_frame(host, frame); },
                [this](Rank host, const std::string& text, bool took_part) {
                  on_lost(host, text, took_part);
                }}),
        signals_(loop_, [this](int signal) { on_signal(signal); }),
        jobs_(
            options, nodes_, verdict_,
            {[this](const std::string& text) { output(Stream::err).say(text); },
             [this](const Job& job) { on_launch(job); }, [this](const Job& job) { on_over(job); }}),
        inquiry_(options.deadlock_after / 2,
                 [this](std::uint32_t round) {
                   nodes_.broadcast(Kind::question, all_ranks, bytes_of(round));
                 }),
        time_limit_(options.timeout ? Clock::now() + *options.timeout : never) {
    const JobPlan& first = options.first_job;
    jobs_.start(JobPlan{first});
    if (first.input_rank != no_rank) input_.emplace(loop_, jobs_, first.input_rank, first.ranks);
    const auto open = [&](std::optional<JobOutput>& output, int fd, Stream stream) {
      output.emplace(loop_, fd, jobs_, options.tag_output,
                     [this, stream](int error) { lose(stream, error); });
    };
    open(out_, STDOUT_FILENO, Stream::out);
    if (!same_file(STDOUT_FILENO, STDERR_FILENO)) open(err_, STDERR_FILENO, Stream::err);
  }

  Outcome run() {
    while (!is_over()) {
      wait(std::min({nodes_.advance(), jobs_.deadline(), kill_time_, time_limit_,
                     inquiry_.deadline(), interrupt_ == 0 ? verdict_.due() : never}));
      jobs_.advance(Clock::now());
      follow_inquiry(Clock::now());
      enforce_deadlines(Clock::now());
    }
    nodes_.close();  // The hosts are free at once: the reader of the output may take its time.
    JobOutput& out = output(Stream::out);
    JobOutput& err = output(Stream::err);
    if (interrupt_ != 0) give_up_time_ = Clock::now() + time_to_flush;

    // The verdict is the last line, and only a failure to write may follow it.
    flush_while([&] { return err.holds_rank_output(); });
    const int status = announce_verdict();
    out.finish();
    flush_while([&] { return !out.finished(); });
    err.finish();
    flush_while([&] { return !err.finished(); });
    return {status != 0 ? status : status_of_output_, interrupt_,
            killed_ || (interrupt_ == 0 && verdict_.is_fatal())};
  }

 private:
  [[nodiscard]] bool has_only_client() {
    return options_.client && jobs_.count() == 1 && jobs_.job_of(0) != nullptr;
  }

  [[nodiscard]] bool is_over() {
    return jobs_.count() == 0 || (has_only_client() && jobs_.job_of(0)->table().is_gone(0));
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
      give_up_on_unheard();
    }
    // After an interrupt, one rank's end does not cut short the others' handlers.
    if (interrupt_ == 0 && now >= verdict_.due()) {
      verdict_.close();
      jobs_.close();
      const Failure& failure = *verdict_.failure();
      give_up_on_unheard();
      nodes_.broadcast(Kind::terminate,
                       failure.grade == Failure::Grade::abort ? failure.rank : all_ranks);
    }
  }

  void give_up_on_unheard() {
    for (const Rank host : nodes_.give_up_on_unheard()) {
      for (auto& entry : jobs_) entry.second.stop_waiting_for(host);
    }
  }

  void on_launch(const Job& job) {
    inquiry_.add_job(job.id(), job.size(), job.table());
    for (const Stream stream : closed_streams_) close_output(stream);
  }

  void on_over(const Job& job) {
    inquiry_.remove_job(job.id());
    for (const Stream stream : both_streams) output(stream).end_ranks(job);
  }

  void on_frame(Rank host, Frame frame) {
    const Kind kind = frame.kind;
    if (kind == Kind::signal) return on_signal(frame.take<std::int32_t>());
    Job* const job = jobs_.job_of(frame.rank);
    if (job == nullptr) return;
    if (kind == Kind::disconnected && options_.client && frame.rank == 0) {
      // It has been killed, or will itself say why it exits.
      return verdict_.blame({no_rank, Failure::Grade::abort, EXIT_FAILURE, {}}, Clock::now());
    }
    if (!job->obey(host, frame)) obey(*job, frame);
    if (kind == Kind::abort && interrupt_ != 0) nodes_.broadcast(Kind::terminate, frame.rank);
    if (kind == Kind::finalize || kind == Kind::abort || kind == Kind::disconnected ||
        kind == Kind::exited) {
      inquiry_.on_change(frame.rank);
    }
  }

  void obey(Job& job, Frame frame) {
    const Rank serial = frame.rank;
    const Rank rank = serial - job.id().first;
    switch (frame.kind) {
      case Kind::spawn: return jobs_.spawn(job, frame);
      case Kind::report: return inquiry_.on_report(serial, control::Report::parse(frame.payload));
      case Kind::output: {
        const auto stream = frame.take<Stream>();
        return take_output(job, rank, stream, as_text(frame.payload));
      }
      case Kind::input_credit: return input_->add_credit(serial, frame.take<std::uint32_t>());
      case Kind::foreign_mpi:
        if (std::exchange(warned_of_foreign_mpi_, true)) return;
        return output(Stream::err)
            .say(foreign_mpi_warning(rank, std::string{as_text(frame.payload)}));
      default: throw Error(Errc::peer_failed, "the node's agent sent an unknown message");
    }
  }

  void take_output(Job& job, Rank rank, Stream stream, std::string_view bytes) {
    try {
      if (job.files) job.files->add(rank, stream, bytes);
    } catch (const Error& error) {
      job.files.reset();
      status_of_output_ = 1;
      output(Stream::err).say(fmt::format("{}; further output goes to no file", error.what()));
    }
    if (!job.files || !options_.output_only_to_files) {
      return output(stream).add({job.id().first + rank, stream, job.id().number, rank}, bytes);
    }
    const OutputCredit credit{stream, static_cast<std::uint32_t>(bytes.size())};
    if (!bytes.empty()) job.send(Kind::output_credit, rank, bytes_of(credit));
  }

  void follow_inquiry(Time now) {
    if (now >= time_limit_) {
      time_limit_ = never;
      out_of_time_ = true;
      inquiry_.want_dump(now);
    }
    const auto finding = inquiry_.advance(now);
    if (!finding || is_over()) return;
    JobOutput& err = output(Stream::err);
    err.say(finding->deadlock ? "deadlock: every rank waits, and no message is on its way"
                              : jobs_.summary());
    for (const std::string& line : finding->dump) err.say("  " + line);
    if (out_of_time_) {
      verdict_.fail(timeout_status, "the job was ended because it ran past --timeout", now);
    } else if (finding->deadlock && options_.end_on_deadlock) {
      verdict_.fail(EXIT_FAILURE, "the job was ended for a deadlock (--on-deadlock=wait keeps it)",
                    now);
    }
  }

  void on_lost(Rank host, const std::string& text, bool took_part) {
    for (auto& [first, job] : jobs_) {
      for (const Rank rank : job.on_lost(host, text, took_part)) {
        if (input_) input_->add_credit(first + rank, 0);
        inquiry_.on_change(first + rank);
      }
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
    if (is_over()) give_up_time_ = now;
    // A terminal's signal reaches us too, but what a client makes of it is its own affair.
    if (interrupt_ == 0 && has_only_client()) return;
    if (interrupt_ != 0) {
      if (now > interrupted_at_ + same_interrupt) kill_time_ = now;
      return;
    }
    interrupt_ = signal;
    interrupted_at_ = now;
    failed_before_interrupt_ = verdict_.failure().has_value();
    jobs_.close();
    kill_time_ = now + options_.kill_after;
    forward(signal);
  }

  void forward(std::int32_t signal) { nodes_.broadcast(Kind::signal, all_ranks, bytes_of(signal)); }

  void close_output(Stream stream) {
    nodes_.broadcast(Kind::close_output, all_ranks, bytes_of(stream));
  }

  void lose(Stream lost, int error) {
    for (const Stream stream : both_streams) {
      if (&output(stream) == &output(lost)) close_output(closed_streams_.emplace_back(stream));
    }
    if (error == EPIPE) return;
    status_of_output_ = 1;
    output(Stream::err).say(fmt::format("cannot write the job's output: {}", error_text(error)));
  }

  int announce_verdict() {
    JobOutput& err = output(Stream::err);
    const auto& failure = verdict_.failure();
    if (!failure) return killed_ ? 128 + interrupt_ : 0;
    if (interrupt_ != 0 && !failed_before_interrupt_ && failure->signal != 0) {
      err.say(fmt::format("the job was ended by {}{}", describe_signal(interrupt_),
                          killed_ ? "; ranks that did not exit were killed" : ""));
      return 128 + interrupt_;
    }
    // `| head` ends a job as quietly as it ends any program.
    if (!closed_streams_.empty() && failure->signal == SIGPIPE) {
      return status_of_output_ != 0 ? status_of_output_ : failure->status;
    }
    if (!failure->text.empty()) err.say(failure->text);
    return failure->status;
  }

  JobOutput& output(Stream stream) { return stream == Stream::err && err_ ? *err_ : *out_; }

  const Options& options_;
  EventLoop loop_;
  Nodes nodes_;
  SignalWatch signals_;
  Verdict verdict_;
  Jobs jobs_;
  Inquiry inquiry_;
  Time time_limit_;
  bool out_of_time_ = false;
  bool warned_of_foreign_mpi_ = false;

  std::optional<JobInput> input_;
  std::optional<JobOutput> out_;
  std::optional<JobOutput> err_;  ///< Absent if both streams go to one file.
  std::vector<Stream> closed_streams_;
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
