#include "lib/runtime/launcher_line.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>

namespace tagwire {
namespace {

using namespace std::chrono_literals;

constexpr Duration time_for_news = 500ms;

}  // namespace

std::string LauncherLine::address_name(int queue) {
  return queue == 0 ? "address" : fmt::format("address-{}", queue);
}

Address LauncherLine::address_of(Rank rank, int queue) {
  const std::lock_guard lock{mutex_};
  return launcher_.lookup(rank, address_name(queue));
}

std::uint64_t LauncherLine::node_of(Rank rank) {
  const std::lock_guard lock{mutex_};
  const std::vector<std::byte> value = launcher_.lookup(rank, node_name);
  Bytes bytes = value;
  return take<std::uint64_t>(bytes).value_or(0);
}

bool LauncherLine::is_crowded() const {
  if (crowded_ || strangers->version() == 0) return crowded_;
  static const long cores = sysconf(_SC_NPROCESSORS_ONLN);
  return strangers->crowd(node, cores - info().local_size);
}

void LauncherLine::listen() {
  const std::lock_guard lock{mutex_};
  try {
    const News more = gone_ ? News{} : launcher_.hear();
    news_.barrier_passed |= more.barrier_passed;
    for (const auto& [ticket, failure] : more.spawns) spawn_outcomes_[ticket] = failure;
    if (more.question) news_.question = more.question;
    news_.died.insert(news_.died.end(), more.died.begin(), more.died.end());
    for (const auto& [key, rank] : more.died_elsewhere) strangers->note_death({key, rank});
    if (more.crowded) crowded_ = *more.crowded;
  } catch (const Error&) {
    gone_ = true;
    news_.barrier_passed = true;  // Whoever waits for the barrier gets the error.
  }
}

std::vector<Rank> LauncherLine::deaths(std::size_t known) {
  const std::lock_guard lock{mutex_};
  return {news_.died.begin() + static_cast<std::ptrdiff_t>(known), news_.died.end()};
}

bool LauncherLine::take_end_of_barrier() {
  const std::lock_guard lock{mutex_};
  return std::exchange(news_.barrier_passed, false);
}

std::optional<std::uint32_t> LauncherLine::question() {
  const std::lock_guard lock{mutex_};
  return news_.question;
}

bool LauncherLine::has_heard_of_death(Rank rank) {
  if (rank >= info().size) return strangers->is_dead(rank);
  const std::lock_guard lock{mutex_};
  return std::ranges::count(news_.died, rank) > 0;
}

bool LauncherLine::has_died(Rank rank) {
  // It would have said goodbye, and shared memory reaches all that live in the neighbourhood.
  if (const auto profile = strangers->profile_of(rank); profile && !profile->related) {
    return profile->card.facts.neighbourhood == neighbourhood || strangers->is_dead(rank);
  }
  const Instant end = precise_now() + time_for_news;
  while (true) {
    listen();
    if (has_heard_of_death(rank)) return true;
    if (!info().keep_going || precise_now() >= end) return false;
    pollfd launcher{descriptor(), POLLIN, 0};
    poll(&launcher, 1, 10);
  }
}

std::uint32_t LauncherLine::start_spawn(control::SpawnRequest request) {
  const std::lock_guard lock{mutex_};
  launcher_.spawn(++last_ticket_, std::move(request));
  return last_ticket_;
}

std::optional<std::string> LauncherLine::take_spawn_outcome(std::uint32_t ticket) {
  listen();
  const std::lock_guard lock{mutex_};
  if (auto outcome = spawn_outcomes_.extract(ticket)) return std::move(outcome.mapped());
  if (gone_) return "the connection to tagwire-run is closed";
  return std::nullopt;
}

void LauncherLine::tell(const control::Report& report) {
  const std::lock_guard lock{mutex_};
  if (report.round != 0) {
    if (news_.question != report.round) return;
    news_.question.reset();
  }
  try {
    launcher_.tell(report);
  } catch (const Error&) {
    gone_ = true;
  }
}

}  // namespace tagwire
