#include "lib/api/liaison.hpp"

#include <poll.h>

#include <filesystem>
#include <fstream>

namespace tagwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_for_news = 500ms;

/// Any but the caller and our own.
bool has_other_threads() {
  std::error_code unreadable;
  int threads = 0;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task", unreadable}) {
    std::string name;
    std::getline(std::ifstream{task.path() / "comm"}, name);
    threads += name == "tagwire-net" || name == "tagwire-memory" ? 0 : 1;
  }
  return threads != 1;
}

}  // namespace

void Liaison::listen() {
  try {
    const News more = gone_ ? News{} : launcher_.hear();
    news_.barrier_passed |= more.barrier_passed;
    if (more.question) news_.question = more.question;
    for (const Rank rank : more.died) {
      if (dead_.insert(rank).second) news_.died.push_back(rank);
    }
  } catch (const Error&) {
    gone_ = news_.barrier_passed = true;  // Whoever waits for the barrier gets the error.
  }
}

bool Liaison::has_died(Rank rank) {
  const Instant end = precise_now() + time_for_news;
  for (listen(); launcher_.info().keep_going && !dead_.contains(rank) && precise_now() < end;
       listen()) {
    pollfd launcher{descriptor(), POLLIN, 0};
    poll(&launcher, 1, 10);
  }
  return dead_.contains(rank);
}

// Without a thread-safe queue, no other thread may call it while this one waits.
bool Liaison::is_stuck(const Stay& stay) const {
  return stay.endless && !address_given_out && !engine_.has_strangers() && engine_.at_rest() &&
         !(thread_safe_ && has_other_threads());
}

Overseer::Verdict Liaison::attend(const Stay& stay) {
  listen();
  // These come first. A question is answered once they have had their effect on the wait.
  if (std::exchange(news_.barrier_passed, false) || !news_.died.empty()) {
    for (const Rank rank : std::exchange(news_.died, {})) engine_.on_death(rank);
    return {true, {}};
  }
  const Duration patience = launcher_.info().patience;
  if (!news_.question) {
    if (!stay.endless || gone_ || reported_activity_ == stay.activity)
      return {false, Duration::max()};
    if (stay.idle < patience) return {false, patience - stay.idle};
  }
  // An answer must take in all that was sent before the question was.
  if (stay.endless) {
    for (Transport* transport : engine_.router().active()) transport->arm();
    if (engine_.service() || engine_.progress()) return {true, {}};
  }
  control::Report report{news_.question.value_or(0), is_stuck(stay), stay.activity, {}};
  if (!report.stuck && !news_.question) return {false, patience};
  if (std::exchange(news_.question, std::nullopt)) {
    report.lines = stay.waiting ? Picture{engine_, wording}.of_wait(stay.goal, leaving)
                                : decltype(report.lines){{"polls, or is between short waits"}};
  }
  reported_activity_ = report.stuck ? stay.activity : 0;
  engine_.counters().add(Count::reports);
  try {
    launcher_.tell(report);
  } catch (const Error&) {
    gone_ = true;
  }
  return {false, report.stuck ? Duration::max() : patience};
}

}  // namespace tagwire
