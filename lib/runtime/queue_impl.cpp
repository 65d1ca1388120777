#include "lib/runtime/queue_impl.hpp"

#include <unistd.h>

#include <fmt/core.h>

#include <mutex>

#include "lib/base/standard_descriptors.hpp"
#include "lib/runtime/gpu.hpp"
#include "lib/runtime/transports.hpp"
#include "transports/shm/heap.hpp"

namespace tagwire {
namespace {

/// The first call sets this library's gpu::driver, which an engine reads as it is made.
Settings settings_with_driver() {
  Settings settings = Settings::from_environment();
  static std::once_flag found;
  std::call_once(found, [&] { gpu::driver = detail::find_gpu_driver(settings).driver; });
  return settings;
}

}  // namespace

Queue::Impl::Impl(bool thread_safe, const JobInfo& job, LauncherLine* line, int index)
    : engine({{job.key, job.rank},
              job.size,
              settings_with_driver(),
              [line, index](Rank rank) { return line->address_of(rank, index); },
              this,
              job.crowded,
              [line](Rank rank) { return line != nullptr && line->has_died(rank); },
              {detail::range_lock_table, detail::heap_key_of},
              line != nullptr ? line->strangers : std::make_shared<StrangerTable>(job.size),
              index}),
      waiter(engine, thread_safe, job.crowded),
      creator_(getpid()) {
  open_first_transports(engine, job, index);
  if (line != nullptr) hang_reporter.emplace(*line, engine, waiter);
}

bool Queue::Impl::open_network(const JobInfo& job) {
  if (has_network_) return false;
  reserve_standard_descriptors();
  open_network_transports(engine, job);
  return has_network_ = true;
}

void Queue::Impl::shut_down() {
  waiter.progress_thread.stop();
  engine.shut_down();
  if (!engine.transport_context().settings.stats || std::exchange(stats_printed_, true)) return;
  const int index = engine.index();
  std::string line = index == 0 ? fmt::format("rank {}:", engine.rank())
                                : fmt::format("rank {}, queue {}:", engine.rank(), index);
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
