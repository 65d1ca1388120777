#include "lib/mpi/p2p/attached_buffer.hpp"

#include <atomic>
#include <memory>
#include <optional>
#include <set>

#include "lib/mpi/environment/session.hpp"
#include "lib/mpi/numbers.hpp"

namespace tagwire::mpi {

/// The user's buffer is an allowance only. The copies live on the heap, where they cannot
/// fragment it, and may outlast a communicator that is freed without a detach.
class AttachedBuffer {
 public:
  /// Messages are numbered in the order of their sends.
  using Ticket = std::uint64_t;

  AttachedBuffer(void* its_address, MPI_Count its_size) : address(its_address), size(its_size) {}

  std::optional<Ticket> reserve(std::size_t bytes) {
    const Guard guard;
    if (address != MPI_BUFFER_AUTOMATIC && used_ + bytes > static_cast<std::size_t>(size)) {
      return std::nullopt;
    }
    used_ += bytes;
    unsent_.insert(unsent_.end(), next_);
    return next_++;
  }

  void release(Ticket ticket, std::size_t bytes, const Status& status) {
    const Guard guard;
    if (!status.ok() && !failed_) {
      failure_ = status;
      failed_ = true;
    }
    used_ -= bytes;
    unsent_.erase(ticket);
    oldest_.store(unsent_.empty() ? next_ : *unsent_.begin(), std::memory_order_release);
  }

  [[nodiscard]] Ticket next_ticket() const {
    const Guard guard;
    return next_;
  }

  [[nodiscard]] bool sent_all_before(Ticket ticket) const {
    return oldest_.load(std::memory_order_acquire) >= ticket;
  }

  /// The first send that failed after its call had returned, if any.
  [[nodiscard]] Status failure() const { return failed_ ? failure_ : empty_status; }

  void* const address;
  const MPI_Count size;

 private:
  std::size_t used_ = 0;
  std::set<Ticket> unsent_;
  Ticket next_ = 0;
  std::atomic<Ticket> oldest_{0};
  std::atomic<bool> failed_ = false;
  Status failure_;  ///< Written once, before that is set.
};

namespace {

using Attachment = std::shared_ptr<AttachedBuffer>;

constinit Attachment process_buffer;

Attachment read(const Attachment& place) {
  const Guard guard;
  return place;
}

/// Finishes when the messages that were buffered at its start have left.
class FlushTask final : public Task {
 public:
  explicit FlushTask(const Attachment& place)
      : buffer_(read(place)), end_(buffer_ ? buffer_->next_ticket() : 0) {}

  bool start(Call& /*call*/) override { return true; }
  [[nodiscard]] bool done() const override { return !buffer_ || buffer_->sent_all_before(end_); }
  [[nodiscard]] Status status() const override {
    return buffer_ ? buffer_->failure() : empty_status;
  }

 private:
  Attachment buffer_;
  AttachedBuffer::Ticket end_;
};

int flush(Call& call, const Attachment& place) {
  const FlushTask task{place};
  VciSet::all().wait_until([&] { return task.done(); });
  return report(call, task.status(), MPI_STATUS_IGNORE);
}

int attach(Call& call, Attachment& place, void* address, MPI_Count size) {
  if (address == MPI_BUFFER_AUTOMATIC) size = 0;
  if (size < 0) return call.fail(MPI_ERR_ARG, "size {} is negative", size);
  if (address == nullptr && size > 0) return call.fail(MPI_ERR_BUFFER, "buffer is a null pointer");
  if (read(place)) return call.fail(MPI_ERR_BUFFER, "a buffer is already attached");
  const Guard guard;
  place = std::make_shared<AttachedBuffer>(address, size);
  return MPI_SUCCESS;
}

template <class Count>
int detach(Call& call, Attachment& place, void* address, Count* size) {
  if (!call.check_pointer(address, "buffer_addr") || !call.check_pointer(size, "size")) {
    return call.error();
  }
  const Attachment buffer = read(place);
  if (!buffer) return call.fail(MPI_ERR_BUFFER, "no buffer is attached");
  const int error = flush(call, buffer);
  *static_cast<void**>(address) = buffer->address;
  *size = narrowed<Count>(buffer->size);
  const Guard guard;
  place.reset();
  return error;
}

}  // namespace

bool buffered_send(Call& call, Transfer& transfer) {
  if (transfer.envelope.proc_null()) return true;
  Attachment buffer = read(call.communicator().buffer);
  Communicator* const* session = sessions.find(call.communicator().session);
  if (!buffer && session != nullptr) buffer = read((*session)->buffer);
  if (!buffer) buffer = read(process_buffer);
  if (!buffer) return call.reject(MPI_ERR_BUFFER, "no buffer is attached");

  Queue& queue = *transfer.queue;
  const std::size_t bytes = transfer.data.bytes();
  // This may throw, and a flush would wait for ever for a ticket that is not released.
  const auto copy = std::make_shared_for_overwrite<std::byte[]>(bytes);
  std::optional<AttachedBuffer::Ticket> ticket = buffer->reserve(bytes);
  for (bool moving = true; !ticket && moving; ticket = buffer->reserve(bytes)) {
    moving = VciSet::all().progress();
  }
  if (!ticket) {
    return call.reject(MPI_ERR_BUFFER, "the attached buffer of {} bytes has no room for {} more",
                       buffer->size, bytes);
  }

  if (const Status packed = pack_or_spoil(transfer, {copy.get(), bytes}); !packed.ok()) {
    buffer->release(*ticket, bytes, {});
    return call.check(packed);
  }
  Request send =
      queue.isend(transfer.envelope.peer, transfer.envelope.label(), {copy.get(), bytes});
  if (send.done()) {
    buffer->release(*ticket, bytes, {});
    return call.check(send.status());
  }
  queue.progress();  // Frees the copies of earlier sends.
  queue.on_completion(std::move(send), [buffer, copy, ticket, bytes](const Status& status) {
    buffer->release(*ticket, bytes, status);
  });
  return true;
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_FOR_PROCESS(name, Count, action, pointer)                             \
  TAGWIRE_MPI(name)(void* buffer, Count pointer size) {                              \
    Call call{__func__};                                                             \
    return call.enter() ? action(call, process_buffer, buffer, size) : call.error(); \
  }

#define DEFINE_FOR_OWNER(name, Count, Kind, entered, action, pointer)                       \
  TAGWIRE_MPI(name)(MPI_##Kind handle, void* buffer, Count pointer size) {                  \
    Call call{__func__};                                                                    \
    return entered ? action(call, call.communicator().buffer, buffer, size) : call.error(); \
  }

#define DEFINE_BUFFER_OF(Kind, entered)                                                        \
  TAGWIRE_BOTH_COUNTS(DEFINE_FOR_OWNER, MPI_##Kind##_attach_buffer, Kind, entered, attach, )   \
  TAGWIRE_BOTH_COUNTS(DEFINE_FOR_OWNER, MPI_##Kind##_detach_buffer, Kind, entered, detach, *)  \
  TAGWIRE_MPI(MPI_##Kind##_flush_buffer)(MPI_##Kind handle) {                                  \
    Call call{__func__};                                                                       \
    return entered ? flush(call, call.communicator().buffer) : call.error();                   \
  }                                                                                            \
  TAGWIRE_MPI(MPI_##Kind##_iflush_buffer)(MPI_##Kind handle, MPI_Request * request) {          \
    Call call{__func__};                                                                       \
    if (!entered) return call.error();                                                         \
    return start_task(call, std::make_unique<FlushTask>(call.communicator().buffer), request); \
  }
// NOLINTEND(bugprone-macro-parentheses)

TAGWIRE_BOTH_COUNTS(DEFINE_FOR_PROCESS, MPI_Buffer_attach, attach, );
TAGWIRE_BOTH_COUNTS(DEFINE_FOR_PROCESS, MPI_Buffer_detach, detach, *);
DEFINE_BUFFER_OF(Comm, call.enter(handle))
DEFINE_BUFFER_OF(Session, enter_session(call, handle))

TAGWIRE_MPI(MPI_Buffer_flush)() {
  Call call{__func__};
  return call.enter() ? flush(call, process_buffer) : call.error();
}

TAGWIRE_MPI(MPI_Buffer_iflush)(MPI_Request* request) {
  Call call{__func__};
  if (!call.enter(MPI_COMM_SELF)) return call.error();
  return start_task(call, std::make_unique<FlushTask>(process_buffer), request);
}

}  // namespace tagwire::mpi
