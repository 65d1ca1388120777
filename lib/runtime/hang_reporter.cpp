#include "lib/runtime/hang_reporter.hpp"

#include <filesystem>
#include <fstream>

namespace tagwire {
namespace {

/// A stranger that nobody has connected to is missed after about so long.
constexpr Duration watch_interval = std::chrono::milliseconds{250};

/// Any but the caller and our own.
bool has_other_threads() {
  std::error_code unreadable;
  int threads = 0;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task", unreadable}) {
    std::string name;
    std::getline(std::ifstream{task.path() / "comm"}, name);
    const bool ours = name == "tagwire-net" || name == "tagwire-memory" ||
                      name == "tagwire-async" || name == "tagwire-port";
    threads += ours ? 0 : 1;
  }
  return threads != 1;
}

}  // namespace

bool HangReporter::pass_on_news() {
  line.listen();
  const std::vector<Rank> died = line.deaths(deaths_passed_on_);
  deaths_passed_on_ += died.size();
  for (const Rank rank : died) engine_.on_death(rank);
  const bool finds_crowd = line.launcher_finds_crowd();
  if (std::exchange(launcher_found_crowd_, finds_crowd) != finds_crowd) {
    waiter_.set_crowded(line.is_crowded());
  }
  return (line.strangers->version() != 0 && follow_strangers()) || !died.empty();
}

// Only a connection tells of an unrelated process's death, and a receive from any source makes
// none.
bool HangReporter::follow_strangers() {
  StrangerTable& strangers = *line.strangers;
  if (const Instant now = coarse_now(); now >= next_look_for_awaited_) {
    next_look_for_awaited_ = now + watch_interval;
    for (const Rank rank : engine_.awaited_among(strangers.unwatched())) {
      strangers.ask_to_watch(rank);
    }
  }
  const std::uint64_t version = strangers.version();
  if (std::exchange(strangers_version_, version) == version) return false;
  waiter_.set_crowded(line.is_crowded());
  const auto to_watch = engine_.index() == 0 ? strangers.to_watch() : std::vector<Rank>{};
  for (const Rank rank : to_watch) engine_.connect_to(rank);
  const std::vector<Identity> died = strangers.take_deaths(engine_.index());
  for (const Identity& identity : died) engine_.on_death(identity);
  return !to_watch.empty() || !died.empty();
}

// Without a thread-safe queue, no other thread may call it while this one waits.
bool HangReporter::is_stuck(const Stay& stay) const {
  return stay.endless && !line.strangers->is_open_to_outsiders() && engine_.at_rest() &&
         !(waiter_.lock.thread_safe() && has_other_threads()) && waiter_.siblings_at_rest();
}

WaitObserver::Verdict HangReporter::observe(const Stay& stay) {
  // These come first. A question is answered once they have had their effect on the wait.
  if (pass_on_news() || line.take_end_of_barrier()) return {true, {}};
  Verdict verdict = keep_in_touch(stay);
  if (strangers_version_ != 0) verdict.next_call = std::min(verdict.next_call, watch_interval);
  return verdict;
}

WaitObserver::Verdict HangReporter::keep_in_touch(const Stay& stay) {
  const Duration patience = line.info().patience;
  const std::optional<std::uint32_t> question = line.question();
  if (!question) {
    if (!stay.endless || line.gone() || reported_activity_ == stay.activity)
      return {false, Duration::max()};
    if (stay.idle < patience) return {false, patience - stay.idle};
  }
  // An answer must take in all that was sent before the question was.
  if (stay.endless && engine_.catch_up()) return {true, {}};
  control::Report report{question.value_or(0), is_stuck(stay), stay.activity, {}};
  if (!report.stuck && !question) return {false, patience};
  if (question) {
    report.lines = stay.waiting ? QueueDump{engine_, line.wording}.of_wait(stay.goal, line.leaving)
                                : decltype(report.lines){{"polls, or is between short waits"}};
  }
  reported_activity_ = report.stuck ? stay.activity : 0;
  engine_.counters().add(Count::reports);
  line.tell(report);
  return {false, report.stuck ? Duration::max() : patience};
}

}  // namespace tagwire
