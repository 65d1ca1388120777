#include "lib/api/queue_impl.hpp"

#include <unistd.h>

#include <algorithm>

#include "transports/shm/shm.hpp"

namespace tagwire {

Queue::Impl::Impl(const Options& options, const JobInfo& job,
                  std::function<Address(Rank)> directory)
    : engine({{job.key, job.rank},
              job.size,
              Settings::from_environment(),
              std::move(directory),
              this,
              job.crowded}),
      waiter(engine, options.thread_safe, job.crowded),
      creator_(getpid()) {
  const TransportContext context = engine.transport_context();
  const auto& named = context.settings.transports;
  if (named.empty() || std::find(named.begin(), named.end(), "shm") != named.end()) {
    engine.router().add(make_shm_transport(context, job.launcher));
  }
}

bool Queue::Impl::owned_by_this_process() const { return getpid() == creator_; }

bool Queue::Impl::wind_down(Timeout timeout) {
  engine.begin_closing();
  return waiter.wait([&] { return engine.wound_down(); }, timeout);
}

}  // namespace tagwire
