#include "tagwire/job.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <exception>

#include "lib/api/queue_impl.hpp"
#include "lib/api/transports.hpp"
#include "lib/bootstrap/bootstrap.hpp"

namespace tagwire {

class Job::Impl {
 public:
  explicit Impl(const Options& options)
      : bootstrap(open_bootstrap()),
        queue(std::make_unique<Queue::Impl>(options, bootstrap->info(), bootstrap.get())) {
    // A job within one node opens no socket, loads no module and starts no thread.
    Engine& engine = queue.impl_->engine;
    if (!exchange_addresses(neighbourhood(engine))) {
      open_network_transports(engine, bootstrap->info());
      exchange_addresses(node_id());
    }
    engine.explain_transports();
    queue.impl_->waiter.set_overseer(&*queue.impl_->liaison);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    try {
      if (std::uncaught_exceptions() <= exceptions_at_join_) leave();
    } catch (const Error& error) {
      warn(error.what());
    }
    // If we have not left, peers get no goodbye and see a failure, which is what this is.
    if (queue.impl_->owned_by_this_process()) queue.impl_->shut_down();
  }

  void leave() {
    Queue::Impl& impl = *queue.impl_;
    if (std::exchange(left_, true) || !impl.owned_by_this_process()) return;
    {
      const Waiter::Turn turn{impl.waiter};
      impl.liaison->leaving = true;
      const auto all_left = [&] { return bootstrap->barrier_passed(); };
      if (impl.engine.has_freed_receives()) {
        // They must still match whatever is sent before the last rank leaves.
        impl.waiter.wait([&] { return impl.engine.settled(); }, forever);
        bootstrap->enter_barrier(0);
        impl.waiter.wait([&] { return !impl.engine.has_freed_receives() || all_left(); }, forever);
        while (impl.engine.service() || impl.engine.progress()) {
        }
        impl.wind_down(forever);
      } else {
        impl.wind_down(forever);
        bootstrap->enter_barrier(0);
      }
      // Slower ranks may still send, connect or need acknowledgements, so the queue stays up.
      impl.waiter.wait(all_left, forever);
      impl.waiter.set_overseer(nullptr);
      warn_of_unreceived(impl);
      impl.shut_down();
    }
    queue.close();
    bootstrap->finalize();
  }

  std::unique_ptr<Bootstrap> bootstrap;
  Queue queue;
  std::vector<std::int32_t> nodes;  ///< By rank; empty if there is only one.

 private:
  static void warn_of_unreceived(Queue::Impl& impl) {
    impl.engine.service();
    while (impl.engine.progress()) continue;
    const std::string list = Picture{impl.engine, impl.liaison->wording}.unreceived();
    if (list.empty()) return;
    warn(fmt::format("warning: rank {} finalized without receiving {}", impl.engine.rank(), list));
  }

  /// Returns whether all ranks gave the same `vote`.
  bool exchange_addresses(std::uint64_t vote) {
    bootstrap->publish(Queue::Impl::address_name,
                       queue.impl_->engine.router().address().serialize());
    bootstrap->enter_barrier(vote);
    while (!bootstrap->barrier_passed()) {
      pollfd launcher{bootstrap->descriptor(), POLLIN, 0};
      poll(&launcher, 1, -1);
      queue.impl_->liaison->listen();
    }
    nodes = bootstrap->factions();
    return nodes.empty();
  }

  int exceptions_at_join_ = std::uncaught_exceptions();
  bool left_ = false;
};

Job Job::join(const Options& options) { return Job{std::make_unique<Impl>(options)}; }

Job::Job(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Job::Job(Job&& other) noexcept = default;
Job& Job::operator=(Job&& other) noexcept = default;
Job::~Job() = default;

Rank Job::rank() const { return impl_->bootstrap->info().rank; }
Rank Job::size() const { return impl_->bootstrap->info().size; }
int Job::node_of(Rank rank) const { return impl_->nodes.empty() ? 0 : impl_->nodes.at(rank); }
Queue& Job::queue() { return impl_->queue; }
void Job::leave() { impl_->leave(); }

void Job::set_wording(Wording wording) {
  Queue::Impl& impl = *impl_->queue.impl_;
  const Waiter::Turn turn{impl.waiter};
  impl.liaison->wording = std::move(wording);
}

void Job::abort(int code, std::string_view reason) noexcept {
  impl_->bootstrap->abort(code, reason);
}

}  // namespace tagwire
