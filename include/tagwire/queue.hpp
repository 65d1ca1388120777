// The tagged queue: everything that sends, receives or waits.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tagwire/buffer.hpp"
#include "tagwire/request.hpp"
#include "tagwire/types.hpp"

namespace tagwire {

/// Opaque bytes that let another process connect to a queue.
using Address = std::vector<std::byte>;

/// Leaves the number of a job's queues to TAGWIRE_QUEUES.
inline constexpr int auto_queues = 0;

struct Options {
  /// Allows calls from several threads at once.
  bool thread_safe = false;
  /// For Job::join. Anything but 1 makes all of them thread-safe. Threads on separate queues share
  /// no lock, and a wait on one makes progress for those that no thread is driving.
  int queues = 1;
};

struct Counter {
  std::string_view name;  ///< Null-terminated, and valid for the life of the process.
  std::uint64_t value;
};

/// Which request of several finished, and how.
struct Finished {
  std::size_t index;  ///< The number of requests if none did; `status` then says why.
  Status status;
};

using Callback = std::function<void(const Status&)>;

/// A message goes to the earliest posted receive that matches it, and messages of one sender never
/// overtake each other. A failure to start a request is reported as that request's Status.
class TAGWIRE_API Queue {
 public:
  /// A queue outside any job. It is its own rank 0, and meets others through connect().
  explicit Queue(const Options& options = {});
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  /// Closes the queue, giving its unfinished sends ten seconds.
  ~Queue();

  [[nodiscard]] Rank rank() const;
  /// One more than the highest rank known so far.
  [[nodiscard]] Rank size() const;

  [[nodiscard]] Address address() const;
  /// Returns the peer's rank in this queue without waiting for it. One side's call is enough: the
  /// other learns a rank from the first message's Status. Throws Error if the address is malformed
  /// or no transport reaches it.
  Rank connect(std::span<const std::byte> address);

  /// Returns once `data` may be reused, which may be before or after the message is received.
  [[nodiscard]] Status send(Rank to, Label label, const SendBuffer& data) {
    if (try_send(to, label, data)) return {};
    Request request{start_send(to, label, data)};
    return wait(request);
  }
  /// Returns once a receive has matched the message.
  [[nodiscard]] Status ssend(Rank to, Label label, const SendBuffer& data);
  [[nodiscard]] Status recv(Rank from, const Pattern& pattern, const RecvBuffer& room) {
    Request request = irecv(from, pattern, room);
    return wait(request);
  }

  Request isend(Rank to, Label label, const SendBuffer& data) {
    return Request{try_send(to, label, data) ? &detail::sent_at_once : start_send(to, label, data)};
  }
  Request issend(Rank to, Label label, const SendBuffer& data);
  Request irecv(Rank from, const Pattern& pattern, const RecvBuffer& room) {
    if (pattern.ignore != 0 || room.layout != Layout::contiguous) {
      return Request{start_recv(from, pattern, room)};
    }
    return Request{start_plain_recv(from, {pattern.tag, pattern.context}, room.base, room.size)};
  }

  /// Sends a small message now if that needs no request. False changes nothing: use send or isend.
  [[nodiscard]] bool try_send(Rank to, Label label, const SendBuffer& data) {
    return data.layout == Layout::contiguous && inject(to, label, data.base, data.size);
  }

  /// Says who sends in `context`, before its first receive from any_source. Those then learn of the
  /// failures of `senders` only, and of each once whatever other contexts have learnt. The array
  /// must stay as it is until a call with an empty one undoes this.
  void set_senders(Context context, std::span<const Rank> senders);
  /// The same without a list. `sends` must not call the queue, and an empty one undoes this.
  void set_sender_test(Context context, std::function<bool(Rank)> sends);

  /// Describes the message that a receive would take, and leaves it.
  [[nodiscard]] Status probe(Rank from, const Pattern& pattern, Timeout timeout = forever);
  [[nodiscard]] std::optional<Status> iprobe(Rank from, const Pattern& pattern);

  /// Takes the message out of matching, so that no other receive or thread can get it.
  Message mprobe(Rank from, const Pattern& pattern, Timeout timeout = forever);
  [[nodiscard]] std::optional<Message> improbe(Rank from, const Pattern& pattern);
  [[nodiscard]] Status mrecv(Message message, const RecvBuffer& room);
  Request imrecv(Message message, const RecvBuffer& room);

  /// Withdraws a receive, or a send that is not yet sent or matched. The request must still be
  /// waited for: it ends as Errc::cancelled, or as usual if it was too late.
  void cancel(const Request& request);

  /// Each makes progress and empties the handles that it reports. For test and wait an empty handle
  /// is Errc::bad_argument; wait_any and wait_all pass over those.
  [[nodiscard]] std::optional<Status> test(Request& request);
  [[nodiscard]] Status wait(Request& request, Timeout timeout = forever) {
    if (!request) return {Errc::bad_argument};
    if (!await(request, timeout)) return {Errc::timed_out};
    const Request finished = std::move(request);
    return finished.status();
  }
  [[nodiscard]] Finished wait_any(std::span<Request> requests, Timeout timeout = forever);
  /// Returns the first failure, if any. `statuses` is empty or as long as `requests`. After a
  /// timeout every handle is as it was.
  [[nodiscard]] Status wait_all(std::span<Request> requests, std::span<Status> statuses = {},
                                Timeout timeout = forever);

  /// Waits until request.done(), and leaves the handle as it is. False on timeout.
  bool await(const Request& request, Timeout timeout = forever) {
    return request && (request.done() || await(*request.outcome_, timeout));
  }

  /// Makes progress, spinning and then sleeping, until `ready()`; false on timeout. `ready` may
  /// depend on Request::done() and on what callbacks do, and must not call the queue.
  template <class Ready>
  bool wait_until(const Ready& ready, Timeout timeout = forever) {
    return ready() || wait_until(call<Ready>, &ready, timeout);
  }
  /// The same if `ready` also depends on requests of the job's other queues. It wakes as promptly
  /// when another thread finishes one of those, and therefore wakes for all of their traffic.
  template <class Ready>
  bool wait_across_queues(const Ready& ready, Timeout timeout = forever) {
    return ready() || wait_across_queues(call<Ready>, &ready, timeout);
  }

  /// Runs `callback` exactly once after the request finishes: from a later progress, test, probe or
  /// wait, with no lock held. It may call the queue, and must not throw.
  void on_completion(Request request, Callback callback);

  /// Does whatever can be done without waiting. Returns whether anything happened.
  bool progress();

  /// Cancels posted receives, tells peers, and waits for unfinished sends. Later requests fail with
  /// Errc::closed. Returns Errc::timed_out if something had to be abandoned.
  Status close(Timeout timeout = forever);

  /// A sentence for the user that names the cause of a failure and the peer concerned.
  [[nodiscard]] std::string explain(const Status& status) const;

  [[nodiscard]] std::vector<Counter> counters() const;

  class __attribute__((visibility("hidden"))) Impl;

 private:
  friend class Job;
  friend class Region;
  friend class RemoteRegion;
  friend class detail::FaultAccess;
  friend class detail::NodeAccess;
  friend class detail::ReceiveSlot;
  explicit Queue(std::unique_ptr<Impl> impl);

  // The common cases are sorted out inline, so that their arguments arrive here in registers.
  bool inject(Rank to, Label label, const void* data, std::size_t size);
  detail::Outcome* start_send(Rank to, Label label, SendBuffer data);
  detail::Outcome* start_recv(Rank from, Pattern pattern, RecvBuffer room);
  detail::Outcome* start_plain_recv(Rank from, Label label, void* room, std::size_t size);
  bool await(detail::Outcome& outcome, Timeout timeout);
  bool wait_until(bool (*ready)(const void*), const void* argument, Timeout timeout);
  bool wait_across_queues(bool (*ready)(const void*), const void* argument, Timeout timeout);
  template <class Ready>
  static bool call(const void* ready) {
    return (*static_cast<const Ready*>(ready))();
  }

  std::unique_ptr<Impl> impl_;
};

}  // namespace tagwire
