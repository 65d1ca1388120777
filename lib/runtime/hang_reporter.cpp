#include "lib/runtime/hang_reporter.hpp"

#include <filesystem>
#include <fstream>

namespace tagwire {
namespace {

/// Any but the caller and our own.
bool has_other_threads() {
  std::error_code unreadable;
  int threads = 0;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task", unreadable}) {
    std::string name;
    std::getline(std::ifstream{task.path() / "comm"}, name);
    threads += name == "tagwire-net" || name == "tagwire-memory" || name == "tagwire-async" ? 0 : 1;
  }
  return threads != 1;
}

}  // namespace

bool HangReporter::pass_on_news() {
  line.listen();
  const std::vector<Rank> died = line.deaths(deaths_passed_on_);
  deaths_passed_on_ += died.size();
  for (const Rank rank : died) engine_.on_death(rank);
  return !died.empty();
}

// Without a thread-safe queue, no other thread may call it while this one waits.
bool HangReporter::is_stuck(const Stay& stay) const {
  return stay.endless && !line.address_given_out && !engine_.has_strangers() && engine_.at_rest() &&
         !(waiter_.lock.thread_safe() && has_other_threads()) && waiter_.siblings_at_rest();
}

WaitObserver::Verdict HangReporter::observe(const Stay& stay) {
  // These come first. A question is answered once they have had their effect on the wait.
  if (pass_on_news() || line.take_end_of_barrier()) return {true, {}};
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
