#include "tagwire/queue.hpp"

#include <algorithm>

#include "lib/api/receive_slot.hpp"
#include "lib/base/standard_descriptors.hpp"
#include "lib/runtime/queue_impl.hpp"

namespace tagwire {
namespace {

using protocol::Operation;

JobInfo job_of_one() {
  JobInfo job;
  job.key = random_word();
  return job;
}

// These three are out of line, so that the fast paths before them save no registers.
[[gnu::noinline]] bool inject_locked(Queue::Impl& impl, Rank to, Label label, const void* data,
                                     std::size_t size) {
  const QueueLock::Scope lock{impl.waiter.lock};
  return impl.engine.inject(to, label, {static_cast<const std::byte*>(data), size});
}

[[gnu::noinline]] void release_locked(Queue::Impl& impl, Operation& operation) {
  // The thread that held the lock at the fork does not exist in the child.
  if (impl.is_inherited()) return;
  const QueueLock::Scope lock{impl.waiter.lock};
  impl.engine.operations().release(operation);
}

[[gnu::noinline]] detail::Outcome* receive_locked(Queue::Impl& impl, Rank from, Label label,
                                                  void* room, std::size_t size) {
  const QueueLock::Scope lock{impl.waiter.lock};
  return &impl.engine.receive({from, {label.tag, label.context}}, {room, size});
}

/// A program that only ever starts sends would never see its credit, or hear of a revocation.
void poll_for_credit(Queue::Impl& impl) {
  impl.engine.progress();
  const protocol::ActiveMessages& active = impl.engine.active_messages();
  if (active.has_events()) impl.waiter.lock.unlocked([&] { active.run_listener(); });
}

detail::Outcome* begin_send(Queue::Impl& impl, Rank to, Label label, const SendBuffer& data,
                            bool synchronous) {
  const QueueLock::Scope lock{impl.waiter.lock};
  impl.waiter.progress_thread.note_layout(data.layout);
  protocol::Send& send = impl.engine.send(to, label, data, synchronous);
  if (!send.linked()) return &send;
  if (send.peer->credit <= 0 && !send.peer->budget_full) poll_for_credit(impl);
  if (send.linked() &&
      (protocol::is_staged(send) ||
       (!send.peer->link->limits.reads && data.size > send.peer->link->limits.max_payload))) {
    impl.waiter.progress_thread.start_for_send();
  }
  return &send;
}

Status collect(Request& request) {
  const Status status = request.status();
  request = {};
  return status;
}

}  // namespace

detail::Outcome detail::sent_at_once{{}, true};

void detail::release(Outcome* outcome) noexcept {
  auto& operation = static_cast<Operation&>(*outcome);
  auto& impl = *static_cast<Queue::Impl*>(operation.owner);
  const auto release = [&] { return impl.engine.operations().release(operation), true; };
  if (!impl.waiter.lock.if_free(release)) release_locked(impl, operation);
}

Queue::Queue(const Options& options) {
  reserve_standard_descriptors();
  impl_ = std::make_unique<Impl>(options.thread_safe, job_of_one(), nullptr, 0);
  impl_->open_network({});
}

Queue::Queue(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}

Queue::~Queue() {
  if (impl_->owned_by_this_process()) {
    close(Impl::linger);
  } else {
    [[maybe_unused]] static Impl* volatile parents = nullptr;  // Keeps leak checkers content.
    parents = impl_.release();
  }
}

Status Queue::close(Timeout timeout) {
  if (!impl_->owned_by_this_process()) return {};
  const QueueLock::Scope lock{impl_->waiter.lock};
  const bool delivered = impl_->wind_down(timeout);
  impl_->shut_down();
  impl_->waiter.wait([&] { return !impl_->engine.operations().callbacks_due(); }, timeout);
  return {delivered ? Errc::ok : Errc::timed_out};
}

Rank Queue::rank() const { return impl_->engine.rank(); }

Rank Queue::size() const {
  const QueueLock::Scope lock{impl_->waiter.lock};
  return impl_->engine.size();
}

Address Queue::address() const {
  const QueueLock::Scope lock{impl_->waiter.lock};
  impl_->engine.strangers().note_address_given();
  return impl_->engine.router().address().serialize();
}

Rank Queue::connect(std::span<const std::byte> address) {
  const QueueLock::Scope lock{impl_->waiter.lock};
  return impl_->engine.connect(address);
}

bool Queue::inject(Rank to, Label label, const void* data, std::size_t size) {
  Impl& impl = *impl_;
  bool injected = false;
  const auto attempt = [&]() __attribute__((always_inline)) {
    if (impl.engine.takes_slow_path()) return false;
    injected = impl.engine.inject_directly(to, label, {static_cast<const std::byte*>(data), size});
    return true;
  };
  return impl.waiter.lock.if_free(attempt) ? injected : inject_locked(impl, to, label, data, size);
}

detail::Outcome* Queue::start_send(Rank to, Label label, SendBuffer data) {
  return begin_send(*impl_, to, label, data, false);
}

Request Queue::issend(Rank to, Label label, const SendBuffer& data) {
  return Request{begin_send(*impl_, to, label, data, true)};
}

Status Queue::ssend(Rank to, Label label, const SendBuffer& data) {
  Request request = issend(to, label, data);
  return wait(request);
}

detail::Outcome* Queue::start_plain_recv(Rank from, Label label, void* room, std::size_t size) {
  Impl& impl = *impl_;
  detail::Outcome* posted = nullptr;
  const auto attempt = [&]() __attribute__((always_inline)) {
    const match::Selector selector{from, {label.tag, label.context}};
    protocol::Operations& operations = impl.engine.operations();
    if (!operations.has_spare_receive() || !impl.engine.can_post(selector)) return false;
    protocol::Receive& receive = operations.reuse_receive(selector, {room, size});
    impl.engine.post(receive);
    posted = &receive;
    return true;
  };
  return impl.waiter.lock.if_free(attempt) ? posted : receive_locked(impl, from, label, room, size);
}

detail::Outcome* Queue::start_recv(Rank from, Pattern pattern, RecvBuffer room) {
  const QueueLock::Scope lock{impl_->waiter.lock};
  impl_->waiter.progress_thread.note_layout(room.layout);
  return &impl_->engine.receive({from, pattern}, room);
}

void detail::ReceiveSlot::post(Queue& queue, Rank from, const Pattern& pattern,
                               const RecvBuffer& room) {
  receive_.prepare({from, pattern}, room);
  const QueueLock::Scope lock{queue.impl_->waiter.lock};
  queue.impl_->engine.start(receive_);
}

bool detail::ReceiveSlot::try_post(Queue& queue, Rank from, Label label, void* room,
                                   std::size_t size) {
  Queue::Impl& impl = *queue.impl_;
  return impl.waiter.lock.if_free([&]() __attribute__((always_inline)) {
    const match::Selector selector{from, {label.tag, label.context}};
    if (!impl.engine.can_post(selector)) return false;
    receive_.prepare(selector, {room, size});
    impl.engine.post(receive_);
    return true;
  });
}

void detail::ReceiveSlot::cancel(Queue& queue) {
  const QueueLock::Scope lock{queue.impl_->waiter.lock};
  if (!done()) queue.impl_->engine.cancel(receive_);
}

void detail::ReceiveSlot::detach(Queue& queue) {
  const QueueLock::Scope lock{queue.impl_->waiter.lock};
  receive_.released = !done();
}

namespace {

/// All four probes. No timeout means a single poll.
std::optional<Status> look_for(Queue::Impl& impl, const match::Selector& selector,
                               std::optional<Timeout> timeout,
                               protocol::UnexpectedMessage** claimed) {
  const QueueLock::Scope lock{impl.waiter.lock};
  std::optional<Status> found;
  const auto look = [&] { return (found = impl.engine.probe(selector, claimed)).has_value(); };
  if (timeout)
    return impl.waiter.wait(look, *timeout, {.probe = &selector}) ? found : Status{Errc::timed_out};
  // Polls even if the message is there, or a loop of successful probes would make no progress.
  impl.waiter.poll();
  look();
  return found;
}

}  // namespace

Status Queue::probe(Rank from, const Pattern& pattern, Timeout timeout) {
  return *look_for(*impl_, {from, pattern}, timeout, nullptr);
}

std::optional<Status> Queue::iprobe(Rank from, const Pattern& pattern) {
  return look_for(*impl_, {from, pattern}, std::nullopt, nullptr);
}

Message Queue::mprobe(Rank from, const Pattern& pattern, Timeout timeout) {
  protocol::UnexpectedMessage* unexpected = nullptr;
  const Status status = *look_for(*impl_, {from, pattern}, timeout, &unexpected);
  return {unexpected, status};
}

std::optional<Message> Queue::improbe(Rank from, const Pattern& pattern) {
  protocol::UnexpectedMessage* unexpected = nullptr;
  const std::optional<Status> status = look_for(*impl_, {from, pattern}, std::nullopt, &unexpected);
  if (!status) return std::nullopt;
  return Message{unexpected, *status};
}

Status Queue::mrecv(Message message, const RecvBuffer& room) {
  Request request = imrecv(std::move(message), room);
  return wait(request);
}

Request Queue::imrecv(Message message, const RecvBuffer& room) {
  const QueueLock::Scope lock{impl_->waiter.lock};
  impl_->waiter.progress_thread.note_layout(room.layout);
  return Request{&impl_->engine.receive_claimed(
      static_cast<protocol::UnexpectedMessage*>(message.held_), room)};
}

void Queue::cancel(const Request& request) {
  const QueueLock::Scope lock{impl_->waiter.lock};
  if (request && !request.done()) impl_->engine.cancel(static_cast<Operation&>(*request.outcome_));
}

std::optional<Status> Queue::test(Request& request) {
  if (!request) return Status{Errc::bad_argument};
  if (!request.done()) progress();
  if (!request.done()) return std::nullopt;
  return collect(request);
}

bool Queue::await(detail::Outcome& outcome, Timeout timeout) {
  const QueueLock::Scope lock{impl_->waiter.lock};
  impl_->engine.hurry(static_cast<Operation&>(outcome));
  return impl_->waiter.wait([&] { return outcome.done.load(std::memory_order_relaxed); }, timeout,
                            {.operation = &static_cast<Operation&>(outcome)});
}

Finished Queue::wait_any(std::span<Request> requests, Timeout timeout) {
  const auto active = [](const Request& request) { return static_cast<bool>(request); };
  if (std::none_of(requests.begin(), requests.end(), active)) {
    return {requests.size(), {Errc::bad_argument}};
  }
  std::size_t index = 0;
  const auto one_done = [&] {
    for (index = 0; index < requests.size(); ++index) {
      if (requests[index] && requests[index].done()) return true;
    }
    return false;
  };
  if (!wait_until(one_done, timeout)) return {requests.size(), {Errc::timed_out}};
  return {index, collect(requests[index])};
}

Status Queue::wait_all(std::span<Request> requests, std::span<Status> statuses, Timeout timeout) {
  if (!statuses.empty() && statuses.size() != requests.size()) return {Errc::bad_argument};
  std::size_t next = 0;
  const auto all_done = [&] {
    while (next < requests.size() && (!requests[next] || requests[next].done())) ++next;
    return next == requests.size();
  };
  if (!wait_until(all_done, timeout)) return {Errc::timed_out};
  Status first_failure;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    const Status status = requests[i] ? collect(requests[i]) : Status{};
    if (!statuses.empty()) statuses[i] = status;
    if (first_failure.ok() && !status.ok()) first_failure = status;
  }
  return first_failure;
}

bool Queue::wait_until(bool (*ready)(const void*), const void* argument, Timeout timeout) {
  const QueueLock::Scope lock{impl_->waiter.lock};
  return impl_->waiter.wait([&] { return ready(argument); }, timeout);
}

bool Queue::wait_across_queues(bool (*ready)(const void*), const void* argument, Timeout timeout) {
  const QueueLock::Scope lock{impl_->waiter.lock};
  return impl_->waiter.wait([&] { return ready(argument); }, timeout, {.across_queues = true});
}

void Queue::set_senders(Context context, std::span<const Rank> senders) {
  if (senders.empty()) return set_sender_test(context, {});
  set_sender_test(context, [senders](Rank rank) { return std::ranges::count(senders, rank) > 0; });
}

void Queue::set_sender_test(Context context, std::function<bool(Rank)> sends) {
  const QueueLock::Scope lock{impl_->waiter.lock};
  impl_->engine.set_senders(context, std::move(sends));
}

void Queue::on_completion(Request request, Callback callback) {
  if (!callback) return;
  const QueueLock::Scope lock{impl_->waiter.lock};
  auto& operations = impl_->engine.operations();
  if (!request) return operations.call_soon(std::move(callback), {Errc::bad_argument});
  if (request.done()) return operations.call_soon(std::move(callback), request.status());
  operations.call_after(static_cast<Operation&>(*std::move(request).into_raw()),
                        std::move(callback));
}

bool Queue::progress() {
  const QueueLock::Scope lock{impl_->waiter.lock};
  return impl_->waiter.poll();
}

std::string Queue::explain(const Status& status) const {
  const QueueLock::Scope lock{impl_->waiter.lock};
  return impl_->engine.explain(status);
}

std::vector<Counter> Queue::counters() const { return impl_->engine.counters().list(); }

}  // namespace tagwire
