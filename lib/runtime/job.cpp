#include "tagwire/job.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sched.h>

#include <algorithm>
#include <exception>

#include "lib/base/standard_descriptors.hpp"
#include "lib/bootstrap/bootstrap.hpp"
#include "lib/runtime/queue_impl.hpp"
#include "lib/runtime/strangers.hpp"
#include "lib/runtime/transports.hpp"

namespace tagwire {

namespace {

/// Threads that cannot run at once gain nothing from more queues, and each takes a port.
int queues_wanted(const Options& options, const JobInfo& job) {
  constexpr int most_unasked = 4;
  if (options.queues < 0 || options.queues > max_queues) {
    throw Error(Errc::bad_argument,
                fmt::format("a job has 1 to {} queues, not {}", max_queues, options.queues));
  }
  if (options.queues != auto_queues) return options.queues;
  const Settings settings = Settings::from_environment();
  if (settings.queues) return static_cast<int>(*settings.queues);
  if (job.crowded || settings.udp_ports.first != 0) return 1;
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  return known ? std::min(CPU_COUNT(&allowed), most_unasked) : most_unasked;
}

}  // namespace

class Job::Impl {
 public:
  /// What a Job passes on when it is joined again.
  struct Launcher {
    std::unique_ptr<Bootstrap> bootstrap = open_bootstrap();
    LauncherLine line{*bootstrap};
  };

  Impl(const Options& options, std::shared_ptr<Launcher> its_launcher)
      : launcher(std::move(its_launcher)) {
    const JobInfo& job = line.info();
    const int wanted = queues_wanted(options, job);
    add_queue(options.thread_safe || options.queues != 1);
    try {
      while (std::ssize(queues) < wanted) add_queue(true);
    } catch (const Error& error) {
      warn_of_fewer_queues(error.what());
    }
    const auto universe_size = first().engine.transport_context().settings.universe_size;
    line.universe_size =
        std::max(job.size, static_cast<Rank>(universe_size.value_or(job.universe_size)));
    // A job within one node opens no network socket, loads no module and starts no thread.
    line.neighbourhood = neighbourhood(first().engine);
    if (exchange_addresses(line.neighbourhood + (job.crowded ? 1 : 0))) {
      crowded = job.crowded;
    } else {
      for (const auto& queue : queues) queue->impl_->open_network(job);
      bootstrap->publish(LauncherLine::node_name, bytes_of(line.node));
      exchange_addresses(line.node);
    }
    first().engine.explain_transports();
    std::vector<Waiter*> waiters;
    waiters.reserve(queues.size());
    for (const auto& queue : queues) waiters.push_back(&queue->impl_->waiter);
    for (int index = 0; const auto& queue : queues) {
      queue->impl_->waiter.join(waiters, index++, *queue->impl_->hang_reporter);
    }
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    try {
      if (std::uncaught_exceptions() <= exceptions_at_join_) leave();
    } catch (const Error& error) {
      warn(error.what());
    }
    if (!first().owned_by_this_process()) return;
    // If we have not left, peers get no goodbye and see a failure, which is what this is.
    for (const auto& queue : queues) {
      const QueueLock::Scope lock{queue->impl_->waiter.lock};
      queue->impl_->shut_down();
    }
    // Callbacks run now, so that no queue visits a sibling that has been destroyed.
    for (const auto& queue : queues) queue->close(Queue::Impl::linger);
  }

  void leave() {
    if (std::exchange(left_, true) || !first().owned_by_this_process()) return;
    {
      const QueueLock::Scope lock{first().waiter.lock};
      // The waits below drive all queues, and use the launcher's connection without its mutex.
      each_queue([](Queue::Impl& it) { it.waiter.progress_thread.stop(); });
      line.leaving = true;
      const auto all_left = [&] { return bootstrap->barrier_passed(); };
      const auto no_freed_receives = [&] {
        return all_queues([](Queue::Impl& it) { return !it.engine.has_freed_receives(); });
      };
      const auto no_stranger_awaited = [&] {
        return all_queues(
            [](Queue::Impl& it) { return !it.engine.freed_receives_await_strangers(); });
      };
      if (no_freed_receives()) {
        wind_down();
        bootstrap->enter_barrier(0);
      } else {
        // They must still match whatever is sent before the last rank leaves.
        wait([&] { return all_queues([](Queue::Impl& it) { return it.engine.settled(); }); });
        each_queue([](Queue::Impl& it) { it.engine.peers().announce_end_of_sends(); });
        bootstrap->enter_barrier(0);
        wait([&] { return no_freed_receives() || (all_left() && no_stranger_awaited()); });
        each_queue([](Queue::Impl& it) { take_all_in(it.engine); });
        wind_down();
      }
      // Slower ranks may still send, connect or need acknowledgements, so the queues stay up.
      wait(all_left);
      each_queue([&](Queue::Impl& it) {
        it.waiter.stop_reports();
        warn_of_unreceived(it.engine);
        it.shut_down();
      });
    }
    for (const auto& queue : queues) queue->close();
    bootstrap->finalize();
  }

  [[nodiscard]] Queue::Impl& at(int index) const { return *queues[index]->impl_; }
  [[nodiscard]] Queue::Impl& first() const { return at(0); }

  std::unique_ptr<Impl> rejoin(const Options& options) {
    if (!left_ || std::exchange(rejoined_, true)) {
      throw Error(Errc::bad_argument, "a Job can be joined again only after leave(), and once");
    }
    reserve_standard_descriptors();
    bootstrap->rejoin();
    line.leaving = false;
    line.strangers->forget_queues();
    return std::make_unique<Impl>(options, launcher);
  }

  std::shared_ptr<Launcher> launcher;
  Bootstrap* bootstrap = launcher->bootstrap.get();
  LauncherLine& line = launcher->line;
  std::vector<std::unique_ptr<Queue>> queues;
  std::vector<std::int32_t> nodes;  ///< By rank; empty if there is only one.
  bool crowded = false;

 private:
  void add_queue(bool thread_safe) {
    const auto index = static_cast<int>(queues.size());
    queues.emplace_back(
        new Queue{std::make_unique<Queue::Impl>(thread_safe, line.info(), &line, index)});
  }

  void warn_of_fewer_queues(std::string_view reason) const {
    warn(fmt::format("warning: rank {} could open only {} queue(s), which its threads share: {}",
                     line.info().rank, queues.size(), reason));
  }

  /// A further queue that lacks a device of the first would be slower, or reach nobody.
  void drop_lesser_queues() {
    const auto routes = [](const auto& queue) {
      return queue->impl_->engine.router().address().routes.size();
    };
    const auto lesser = std::ranges::find_if(
        queues, [&](const auto& queue) { return routes(queue) < routes(queues.front()); });
    if (lesser == queues.end()) return;
    const std::string reason = "a device refused" + (*lesser)->impl_->engine.router().rejections();
    queues.erase(lesser, queues.end());
    warn_of_fewer_queues(reason);
  }

  /// Returns whether all ranks gave the same `vote`.
  bool exchange_addresses(std::uint64_t vote) {
    drop_lesser_queues();
    for (int index = 0; const auto& queue : queues) {
      bootstrap->publish(LauncherLine::address_name(index++),
                         queue->impl_->engine.router().address().serialize());
    }
    bootstrap->enter_barrier(vote);
    while (!bootstrap->barrier_passed()) {
      pollfd news{bootstrap->descriptor(), POLLIN, 0};
      poll(&news, 1, -1);
      line.listen();
    }
    nodes = bootstrap->take_node_ids();
    return nodes.empty();
  }

  // The rest needs the first queue's lock, whose waits make progress for all.
  template <class Ready>
  bool wait(const Ready& ready, Timeout timeout = forever) {
    return first().waiter.wait(ready, timeout);
  }

  template <class Visit>
  void each_queue(const Visit& visit) {
    visit(first());
    for (const auto& queue : std::span{queues}.subspan(1)) {
      const QueueLock::Scope lock{queue->impl_->waiter.lock};
      visit(*queue->impl_);
    }
  }

  /// Asks every queue, even after one has said no.
  template <class Test>
  bool all_queues(const Test& test) {
    bool all = true;
    each_queue([&](Queue::Impl& it) { all &= test(it); });
    return all;
  }

  // An unrelated process would take a silent exit for a death, so each gets a goodbye. Those that
  // we connect to only for that may be long gone, and are not worth the whole timeout.
  void wind_down() {
    constexpr Timeout patience_with_strangers = std::chrono::seconds{2};
    each_queue([](Queue::Impl& it) { it.engine.begin_closing(); });
    const auto done = [&] {
      return all_queues([](Queue::Impl& it) { return it.engine.wound_down(); });
    };
    PeerTable& peers = first().engine.peers();
    std::vector<protocol::Peer*> only_for_goodbye;
    for (const Rank rank : line.strangers->unwatched()) {
      if (peers.known(rank) != nullptr) continue;
      if (protocol::Peer* peer = peers.reach(rank)) only_for_goodbye.push_back(peer);
    }
    if (!only_for_goodbye.empty() && wait(done, patience_with_strangers)) return;
    for (protocol::Peer* peer : only_for_goodbye) peers.fail(*peer, Errc::closed, "we have left");
    wait(done);
  }

  static void take_all_in(Engine& engine) {
    while (engine.service() || engine.progress()) continue;
  }

  void warn_of_unreceived(Engine& engine) const {
    take_all_in(engine);
    const std::string list = QueueDump{engine, line.wording}.unreceived();
    if (list.empty()) return;
    warn(fmt::format("warning: rank {} finalized without receiving {}", engine.rank(), list));
  }

  int exceptions_at_join_ = std::uncaught_exceptions();
  bool left_ = false;
  bool rejoined_ = false;
};

detail::Strangers::Strangers(Job& job) : job_(job), line_(job.impl_->line) {}
Queue::Impl& detail::Strangers::queue(int index) const { return job_.impl_->at(index); }

Job Job::join(const Options& options) {
  reserve_standard_descriptors();
  return Job{std::make_unique<Impl>(options, std::make_shared<Impl::Launcher>())};
}

Job Job::rejoin(const Options& options) { return Job{impl_->rejoin(options)}; }

Job::Job(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Job::Job(Job&& other) noexcept = default;
Job& Job::operator=(Job&& other) noexcept = default;
Job::~Job() = default;

Rank Job::rank() const { return impl_->bootstrap->info().rank; }
Rank Job::size() const { return impl_->bootstrap->info().size; }
int Job::program_number() const { return impl_->bootstrap->info().program; }
int Job::node_of(Rank rank) const { return impl_->nodes.empty() ? 0 : impl_->nodes.at(rank); }
bool Job::crowded() const { return impl_->crowded; }
int Job::queue_count() const { return static_cast<int>(impl_->queues.size()); }

Queue& Job::queue(int index) {
  if (index >= 0 && index < queue_count()) return *impl_->queues[index];
  throw Error(Errc::bad_argument,
              fmt::format("there is no queue {}: this rank has {}", index, queue_count()));
}

void Job::leave() { impl_->leave(); }

void Job::set_wording(Wording wording) { impl_->line.wording = std::move(wording); }

void Job::abort(int code, std::string_view reason) noexcept {
  impl_->bootstrap->abort(code, reason);
}

}  // namespace tagwire
