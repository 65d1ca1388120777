// The C API's sends, receives and requests.
#include <algorithm>
#include <vector>

#include "lib/api/c_calls.hpp"

using namespace tagwire;
using namespace tagwire::c;

struct tw_message {
  Message message;
};

struct tw_packer final : Packer {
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

using c::from_c;
using c::to_c;

Label from_c(tw_label label) { return {Tag{label.tag}, Context{label.context}}; }

Pattern from_c(const tw_pattern& pattern) {
  return {Tag{pattern.tag}, Context{pattern.context}, pattern.ignore};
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

Request adopt(tw_request* handle) {
  return Request::from_raw(reinterpret_cast<detail::Outcome*>(handle));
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
    const Finished finished = from_c(queue).wait_any(lent.requests, Timeout{timeout});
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
