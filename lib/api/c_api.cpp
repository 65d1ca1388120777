// The C API: argument checks and conversions around the C++ API, which does all the work.
#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "tagwire/tagwire.h"
#include "tagwire/tagwire.hpp"

using tagwire::Context;
using tagwire::Errc;
using tagwire::Error;
using tagwire::Message;
using tagwire::Queue;
using tagwire::RecvBuffer;
using tagwire::Request;
using tagwire::SendBuffer;
using tagwire::Status;
using tagwire::Tag;
using tagwire::Timeout;

struct tw_queue {
  Queue* queue;
  std::unique_ptr<Queue> owned;  ///< Null in a job's queue.
};

struct tw_job {
  explicit tw_job(const tagwire::Options& options) : job(tagwire::Job::join(options)) {
    for (int i = 0; i < job.queue_count(); ++i) queues.push_back({&job.queue(i), nullptr});
  }

  tagwire::Job job;
  std::vector<tw_queue> queues;
};

struct tw_message {
  Message message;
};

struct tw_packer final : tagwire::Packer {
  void pack(std::size_t offset, std::span<std::byte> out) override {
    pack_fn(user, offset, out.data(), out.size());
  }
  void unpack(std::size_t offset, std::span<const std::byte> in) override {
    unpack_fn(user, offset, in.data(), in.size());
  }

  tw_pack_fn pack_fn = nullptr;
  tw_unpack_fn unpack_fn = nullptr;
  void* user = nullptr;
};

namespace {

constexpr tw_error to_c(Errc error) { return static_cast<tw_error>(error); }

static_assert(to_c(Errc::ok) == TW_OK && to_c(Errc::truncated) == TW_ERR_TRUNCATED &&
              to_c(Errc::cancelled) == TW_ERR_CANCELLED &&
              to_c(Errc::timed_out) == TW_ERR_TIMED_OUT &&
              to_c(Errc::bad_rank) == TW_ERR_BAD_RANK &&
              to_c(Errc::bad_argument) == TW_ERR_BAD_ARGUMENT &&
              to_c(Errc::bad_setting) == TW_ERR_BAD_SETTING &&
              to_c(Errc::unreachable) == TW_ERR_UNREACHABLE &&
              to_c(Errc::peer_failed) == TW_ERR_PEER_FAILED &&
              to_c(Errc::peer_closed) == TW_ERR_PEER_CLOSED &&
              to_c(Errc::overflow) == TW_ERR_OVERFLOW && to_c(Errc::closed) == TW_ERR_CLOSED &&
              to_c(Errc::system) == TW_ERR_SYSTEM);
static_assert(TW_ANY_SOURCE == tagwire::any_source && TW_FOREVER == tagwire::forever.count());

// A fixed array, so that running out of memory can be reported too.
thread_local std::array<char, 1024> last_error;

/// Runs the body of the C function `name`, turning exceptions into errors.
template <class Body>
tw_error guarded(const char* name, const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& failure) {
    (void)std::snprintf(last_error.data(), last_error.size(), "%s: %s", name, failure.what());
    const auto* ours = dynamic_cast<const Error*>(&failure);
    return ours != nullptr ? to_c(ours->code()) : TW_ERR_SYSTEM;
  }
}

[[noreturn]] void refuse(const std::string& why) { throw Error{Errc::bad_argument, why}; }

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string{name} + " is null");
  return *pointer;
}

template <class T>
std::span<T> array_of(T* first, std::size_t count, const char* name) {
  return {count == 0 ? first : &required(first, name), count};
}

Queue& from_c(const tw_queue* queue) { return *required(queue, "queue").queue; }

tagwire::Label from_c(tw_label label) { return {Tag{label.tag}, Context{label.context}}; }

tagwire::Pattern from_c(const tw_pattern& pattern) {
  return {Tag{pattern.tag}, Context{pattern.context}, pattern.ignore};
}

tagwire::Options options_of(unsigned bits) {
  if ((bits & ~(TW_THREAD_SAFE | TW_AUTO_QUEUES)) != 0) {
    refuse("unknown bits in options " + std::to_string(bits));
  }
  return {bits != 0, (bits & TW_AUTO_QUEUES) != 0 ? tagwire::auto_queues : 1};
}

template <class Buffer>
Buffer view_of(const tw_buffer& buffer) {
  void* base = const_cast<void*>(buffer.base);
  switch (buffer.layout) {
    case TW_CONTIGUOUS: return array_of(static_cast<std::byte*>(base), buffer.size, "the buffer");
    case TW_PIECES: {
      const auto pieces = array_of(static_cast<const iovec*>(base), buffer.size, "the iovec array");
      for (const iovec& piece : pieces) {
        if (piece.iov_base == nullptr && piece.iov_len > 0) refuse("an iov_base is null");
      }
      return Buffer::of_pieces(pieces);
    }
    case TW_PACKED: {
      tw_packer& packer = required(static_cast<tw_packer*>(base), "the packer");
      if constexpr (std::is_same_v<Buffer, SendBuffer>) {
        required(packer.pack_fn, "the packer's pack function");
      } else {
        required(packer.unpack_fn, "the packer's unpack function");
      }
      return Buffer::of_packer(packer, buffer.size);
    }
  }
  refuse("the buffer's layout is unknown");
}

tw_error report(const Status& status, tw_status* out) {
  if (out != nullptr) {
    *out = {to_c(status.error), status.source, static_cast<std::uint64_t>(status.tag),
            status.length, status.sent_length};
  }
  return to_c(status.error);
}

/// Stores what fits of `all`, as tw_address and tw_counters promise.
template <class T>
tw_error copy_out(const std::vector<T>& all, std::span<T> room, std::size_t& count) {
  count = all.size();
  std::copy_n(all.begin(), std::min(count, room.size()), room.begin());
  return count <= room.size() ? TW_OK : TW_ERR_TRUNCATED;
}

tw_request* to_c(Request request) {
  return reinterpret_cast<tw_request*>(std::move(request).into_raw());
}

Request adopt(tw_request* handle) {
  return Request::from_raw(reinterpret_cast<tagwire::detail::Outcome*>(handle));
}

/// Lends a C handle to the C++ API, and writes back what is left of it.
struct Lent {
  explicit Lent(tw_request*& its_handle) : handle(its_handle), request(adopt(handle)) {}
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;
  ~Lent() { handle = to_c(std::move(request)); }

  tw_request*& handle;
  Request request;
};

struct LentArray {
  LentArray(tw_request** first, std::size_t count)
      : handles(array_of(first, count, "requests")), requests(count) {
    std::transform(handles.begin(), handles.end(), requests.begin(), adopt);
  }
  LentArray(const LentArray&) = delete;
  LentArray& operator=(const LentArray&) = delete;
  ~LentArray() {
    for (std::size_t i = 0; i < handles.size(); ++i) handles[i] = to_c(std::move(requests[i]));
  }

  std::span<tw_request*> handles;
  std::vector<Request> requests;
};

tw_request*& active(tw_request** request) {
  required(required(request, "request"), "the request handle");
  return *request;
}

/// Stores the handle that `make` returns, or null if it fails.
template <class Handle, class Make>
tw_error produce(const char* name, Handle** out, const Make& make) noexcept {
  return guarded(name, [&] {
    required(out, "the pointer for the new handle") = nullptr;
    *out = make();
    return TW_OK;
  });
}

/// The handle is allocated before `probe` runs, so that a message once taken is never lost.
template <class Probe>
tw_error take_message(const char* name, tw_message** message, tw_status* status,
                      const Probe& probe) noexcept {
  return guarded(name, [&] {
    required(message, "message") = nullptr;
    auto handle = std::make_unique<tw_message>();
    std::optional<Message> found = probe();
    if (!found) return TW_OK;
    const tw_error error = report(found->status(), status);
    handle->message = std::move(*found);
    if (handle->message) *message = handle.release();
    return error;
  });
}

Request receive_message(tw_queue* queue, tw_message** message, const tw_buffer& room) {
  Queue& receiver = from_c(queue);
  const auto view = view_of<RecvBuffer>(room);
  required(required(message, "message"), "the message handle");
  const std::unique_ptr<tw_message> handle{std::exchange(*message, nullptr)};
  return receiver.imrecv(std::move(handle->message), view);
}

}  // namespace

const char* tw_describe(tw_error error) { return tagwire::describe(static_cast<Errc>(error)); }

const char* tw_last_error() { return last_error.data(); }

const char* tw_explain(const tw_queue* queue, const tw_status* status) {
  thread_local std::string sentence;
  const tw_error error = guarded(__func__, [&] {
    const tw_status& it = required(status, "status");
    sentence = from_c(queue).explain(
        {static_cast<Errc>(it.error), it.source, Tag{it.tag}, it.length, it.sent_length});
    return TW_OK;
  });
  return error == TW_OK ? sentence.c_str() : tw_last_error();
}

tw_error tw_packer_create(tw_pack_fn pack, tw_unpack_fn unpack, void* user, tw_packer** packer) {
  return produce(__func__, packer, [&] {
    if (pack == nullptr && unpack == nullptr) refuse("pack and unpack are both null");
    auto made = std::make_unique<tw_packer>();
    made->pack_fn = pack;
    made->unpack_fn = unpack;
    made->user = user;
    return made.release();
  });
}

void tw_packer_destroy(tw_packer* packer) { delete packer; }

tw_error tw_job_join(unsigned options, tw_job** job) {
  return produce(__func__, job, [&] { return new tw_job{options_of(options)}; });
}

tw_error tw_job_leave(tw_job* job) {
  return guarded(__func__, [&] {
    const std::unique_ptr<tw_job> owner{&required(job, "job")};
    owner->job.leave();
    return TW_OK;
  });
}

tw_error tw_job_abort(tw_job* job, int code, const char* reason) {
  return guarded(__func__, [&] {
    required(job, "job").job.abort(code, reason != nullptr ? reason : "");
    return TW_OK;
  });
}

tw_rank tw_job_rank(const tw_job* job) { return job != nullptr ? job->job.rank() : -1; }
tw_rank tw_job_size(const tw_job* job) { return job != nullptr ? job->job.size() : -1; }
tw_queue* tw_job_queue(tw_job* job) { return tw_job_queue_at(job, 0); }
int tw_job_queue_count(const tw_job* job) { return job != nullptr ? job->job.queue_count() : 0; }

tw_queue* tw_job_queue_at(tw_job* job, int index) {
  return index >= 0 && index < tw_job_queue_count(job) ? &job->queues[index] : nullptr;
}

tw_error tw_queue_create(unsigned options, tw_queue** queue) {
  return produce(__func__, queue, [&] {
    auto owned = std::make_unique<Queue>(options_of(options));
    return new tw_queue{owned.get(), std::move(owned)};
  });
}

tw_error tw_queue_close(tw_queue* queue, tw_timeout timeout) {
  return guarded(__func__, [&] { return to_c(from_c(queue).close(Timeout{timeout}).error); });
}

tw_error tw_queue_destroy(tw_queue* queue) {
  return guarded(__func__, [&] {
    if (!required(queue, "queue").owned) refuse("a job's queue is freed by tw_job_leave");
    delete queue;
    return TW_OK;
  });
}

tw_rank tw_queue_rank(const tw_queue* queue) {
  return queue != nullptr ? queue->queue->rank() : -1;
}

tw_rank tw_queue_size(const tw_queue* queue) {
  return queue != nullptr ? queue->queue->size() : -1;
}

tw_error tw_address(const tw_queue* queue, void* address, size_t capacity, size_t* length) {
  return guarded(__func__, [&] {
    return copy_out(from_c(queue).address(),
                    array_of(static_cast<std::byte*>(address), capacity, "address"),
                    required(length, "length"));
  });
}

tw_error tw_counters(const tw_queue* queue, tw_counter* counters, size_t capacity, size_t* count) {
  return guarded(__func__, [&] {
    std::vector<tw_counter> all;
    for (const auto& [name, value] : from_c(queue).counters()) all.push_back({name.data(), value});
    return copy_out(all, array_of(counters, capacity, "counters"), required(count, "count"));
  });
}

tw_error tw_connect(tw_queue* queue, const void* address, size_t length, tw_rank* peer) {
  return guarded(__func__, [&] {
    tw_rank& rank = required(peer, "peer");
    rank =
        from_c(queue).connect(array_of(static_cast<const std::byte*>(address), length, "address"));
    return TW_OK;
  });
}

tw_error tw_send(tw_queue* queue, tw_rank to, tw_label label, tw_buffer data) {
  return guarded(__func__, [&] {
    return to_c(from_c(queue).send(to, from_c(label), view_of<SendBuffer>(data)).error);
  });
}

tw_error tw_ssend(tw_queue* queue, tw_rank to, tw_label label, tw_buffer data) {
  return guarded(__func__, [&] {
    return to_c(from_c(queue).ssend(to, from_c(label), view_of<SendBuffer>(data)).error);
  });
}

tw_error tw_recv(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_buffer room,
                 tw_status* status) {
  return guarded(__func__, [&] {
    return report(from_c(queue).recv(from, from_c(pattern), view_of<RecvBuffer>(room)), status);
  });
}

tw_error tw_try_send(tw_queue* queue, tw_rank to, tw_label label, const void* data, size_t bytes,
                     bool* sent) {
  return guarded(__func__, [&] {
    required(sent, "sent") = false;
    *sent = from_c(queue).try_send(to, from_c(label),
                                   array_of(static_cast<const std::byte*>(data), bytes, "data"));
    return TW_OK;
  });
}

tw_error tw_isend(tw_queue* queue, tw_rank to, tw_label label, tw_buffer data,
                  tw_request** request) {
  return produce(__func__, request, [&] {
    return to_c(from_c(queue).isend(to, from_c(label), view_of<SendBuffer>(data)));
  });
}

tw_error tw_issend(tw_queue* queue, tw_rank to, tw_label label, tw_buffer data,
                   tw_request** request) {
  return produce(__func__, request, [&] {
    return to_c(from_c(queue).issend(to, from_c(label), view_of<SendBuffer>(data)));
  });
}

tw_error tw_irecv(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_buffer room,
                  tw_request** request) {
  return produce(__func__, request, [&] {
    return to_c(from_c(queue).irecv(from, from_c(pattern), view_of<RecvBuffer>(room)));
  });
}

tw_error tw_probe(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_timeout timeout,
                  tw_status* status) {
  return guarded(__func__, [&] {
    return report(from_c(queue).probe(from, from_c(pattern), Timeout{timeout}), status);
  });
}

tw_error tw_iprobe(tw_queue* queue, tw_rank from, tw_pattern pattern, bool* found,
                   tw_status* status) {
  return guarded(__func__, [&] {
    required(found, "found") = false;
    const auto seen = from_c(queue).iprobe(from, from_c(pattern));
    *found = seen && seen->ok();
    return seen ? report(*seen, status) : TW_OK;
  });
}

tw_error tw_mprobe(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_timeout timeout,
                   tw_message** message, tw_status* status) {
  return take_message(__func__, message, status, [&] {
    return from_c(queue).mprobe(from, from_c(pattern), Timeout{timeout});
  });
}

tw_error tw_improbe(tw_queue* queue, tw_rank from, tw_pattern pattern, tw_message** message,
                    tw_status* status) {
  return take_message(__func__, message, status,
                      [&] { return from_c(queue).improbe(from, from_c(pattern)); });
}

tw_error tw_mrecv(tw_queue* queue, tw_message** message, tw_buffer room, tw_status* status) {
  return guarded(__func__, [&] {
    Request request = receive_message(queue, message, room);
    return report(from_c(queue).wait(request), status);
  });
}

tw_error tw_imrecv(tw_queue* queue, tw_message** message, tw_buffer room, tw_request** request) {
  return produce(__func__, request, [&] { return to_c(receive_message(queue, message, room)); });
}

tw_error tw_cancel(tw_queue* queue, tw_request* request) {
  return guarded(__func__, [&] {
    const Lent lent{active(&request)};
    from_c(queue).cancel(lent.request);
    return TW_OK;
  });
}

tw_error tw_test(tw_queue* queue, tw_request** request, bool* done, tw_status* status) {
  return guarded(__func__, [&] {
    required(done, "done") = false;
    Lent lent{active(request)};
    const auto finished = from_c(queue).test(lent.request);
    *done = finished.has_value();
    return finished ? report(*finished, status) : TW_OK;
  });
}

tw_error tw_wait(tw_queue* queue, tw_request** request, tw_timeout timeout, tw_status* status) {
  return guarded(__func__, [&] {
    Lent lent{active(request)};
    return report(from_c(queue).wait(lent.request, Timeout{timeout}), status);
  });
}

tw_error tw_wait_any(tw_queue* queue, tw_request** requests, size_t count, tw_timeout timeout,
                     size_t* index, tw_status* status) {
  return guarded(__func__, [&] {
    required(index, "index") = count;
    LentArray lent{requests, count};
    const tagwire::Finished finished = from_c(queue).wait_any(lent.requests, Timeout{timeout});
    *index = finished.index;
    return report(finished.status, status);
  });
}

tw_error tw_wait_all(tw_queue* queue, tw_request** requests, size_t count, tw_timeout timeout,
                     tw_status* statuses) {
  return guarded(__func__, [&] {
    LentArray lent{requests, count};
    std::vector<Status> each(statuses != nullptr ? count : 0);
    const Status first = from_c(queue).wait_all(lent.requests, each, Timeout{timeout});
    if (first.error == Errc::timed_out) return TW_ERR_TIMED_OUT;
    for (std::size_t i = 0; i < each.size(); ++i) report(each[i], &statuses[i]);
    return to_c(first.error);
  });
}

tw_error tw_wait_until(tw_queue* queue, bool (*ready)(void*), void* user, tw_timeout timeout) {
  return guarded(__func__, [&] {
    required(ready, "ready");
    const bool in_time = from_c(queue).wait_until([&] { return ready(user); }, Timeout{timeout});
    return in_time ? TW_OK : TW_ERR_TIMED_OUT;
  });
}

bool tw_request_done(tw_request* request) {
  const Lent lent{request};
  return lent.request && lent.request.done();
}

void tw_request_free(tw_request* request) { (void)adopt(request); }

tw_error tw_on_completion(tw_queue* queue, tw_request** request, tw_callback callback, void* user) {
  return guarded(__func__, [&] {
    required(callback, "callback");
    Queue& owner = from_c(queue);
    owner.on_completion(adopt(std::exchange(active(request), nullptr)),
                        [callback, user](const Status& status) {
                          tw_status converted;
                          report(status, &converted);
                          callback(user, &converted);
                        });
    return TW_OK;
  });
}

tw_error tw_progress(tw_queue* queue, bool* happened) {
  return guarded(__func__, [&] {
    const bool any = from_c(queue).progress();
    if (happened != nullptr) *happened = any;
    return TW_OK;
  });
}
