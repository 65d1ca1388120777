#include "lib/api/queue_impl.hpp"

#include <unistd.h>

#include <fmt/core.h>

#include "lib/api/transports.hpp"

namespace tagwire {

Queue::Impl::Impl(const Options& options, const JobInfo& job, Bootstrap* launcher)
    : engine({{job.key, job.rank},
              job.size,
              Settings::from_environment(),
              [launcher](Rank rank) { return launcher->lookup(rank, address_name); },
              this,
              job.crowded,
              [this](Rank rank) { return liaison && liaison->has_died(rank); }}),
      waiter(engine, options.thread_safe, job.crowded),
      creator_(getpid()) {
  open_first_transports(engine, job);
  if (launcher != nullptr) liaison.emplace(*launcher, engine, options.thread_safe);
}

void Queue::Impl::shut_down() {
  engine.shut_down();
  if (!engine.transport_context().settings.stats || std::exchange(stats_printed_, true)) return;
  std::string line = fmt::format("rank {}:", engine.rank());
  for (const auto& [name, value] : engine.counters().list()) {
    line += fmt::format(" {}={}", name, value);
  }
  warn(line);
}

bool Queue::Impl::owned_by_this_process() const { return getpid() == creator_; }

bool Queue::Impl::wind_down(Timeout timeout) {
  engine.begin_closing();
  return waiter.wait([&] { return engine.wound_down(); }, timeout);
}

}  // namespace tagwire
