// Sends and receives in progress, and their completion.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <utility>

#include "lib/base/cursor.hpp"
#include "lib/base/list.hpp"
#include "lib/base/pool.hpp"
#include "lib/match/queues.hpp"
#include "lib/protocol/messages.hpp"
#include "tagwire/queue.hpp"

namespace tagwire::protocol {

struct Peer;
struct Fetch;
struct Continuation;

struct Operation : detail::Outcome {
  Operation(void* its_owner, bool sends) : Outcome{}, owner(its_owner), is_send(sends) {}

  void* owner;  ///< What Operations was made with.
  Continuation* continuation = nullptr;
  bool is_send;
  bool released = false;  ///< No handle refers to it, so completion recycles it.
  bool pooled = true;
};

struct GpuSend;

struct Send : Operation, Hook<> {
  enum class Stage : std::uint8_t { queued, fragmenting, rts_sent, withdrawing };

  Send(void* its_owner, Label its_label, const SendBuffer& data, bool awaits_match)
      : Operation(its_owner, true), label(its_label), payload(data), synchronous(awaits_match) {}

  Label label;
  Cursor payload;
  Peer* peer = nullptr;
  std::size_t posted = 0;  ///< Bytes of an eager message handed to the link.
  Token token = 0;
  std::optional<RegisteredBuffer> registered;
  GpuSend* gpu = nullptr;
  std::uint32_t open_windows = 0;
  Stage stage = Stage::queued;
  bool synchronous;
  bool lent = false;
};

/// Receives are reused without being constructed again, so that posting one takes few stores. A
/// finished one is in no queue and has no fetch.
struct Receive : Operation, match::Posted {
  explicit Receive(void* its_owner) : Operation(its_owner, false), Posted({any_source, Tag{}}) {}

  enum Unpooled { unpooled };
  /// One in its caller's memory, which is never recycled.
  explicit Receive(Unpooled /*tag*/) : Receive(nullptr) { pooled = false; }

  [[gnu::always_inline]] void prepare(const match::Selector& wanted, const RecvBuffer& its_room) {
    // Field by field: a wide load of what the caller has only just stored would stall.
    selector = {wanted.source, {Tag{wanted.tag}, wanted.context, wanted.ignore}};
    room.base = its_room.base;
    room.size = its_room.size;
    room.layout = its_room.layout;
    done.store(false, std::memory_order_relaxed);
  }

  [[nodiscard]] bool has_plain_room_for(std::size_t length) const {
    return length <= room.size && room.layout == Layout::contiguous;
  }

  /// Records which message this takes, and returns how many of its bytes fit.
  std::size_t matched(const match::Envelope& envelope, std::size_t length) {
    const bool fits = length <= room.size;
    status = {fits ? Errc::ok : Errc::truncated, envelope.source, Tag{envelope.tag},
              fits ? length : room.size, length};
    return status.length;
  }

  RecvBuffer room;
  Fetch* fetch = nullptr;  ///< While a rendezvous is under way.
  Receive* next_spare = nullptr;
};

/// A callback, and once it is due, what to pass to it.
struct Continuation {
  Callback callback;
  Status status;
  std::list<Continuation>::iterator place;
};

class Operations {
 public:
  explicit Operations(void* owner) : owner_(owner) {}

  Send& make_send(Label label, const SendBuffer& data, bool synchronous) {
    return sends_.make(owner_, label, data, synchronous);
  }
  Receive& make_receive(const match::Selector& selector, const RecvBuffer& room) {
    if (!has_spare_receive()) spare_receives_ = &receives_.make(owner_);
    return reuse_receive(selector, room);
  }

  [[nodiscard]] bool has_spare_receive() const { return spare_receives_ != nullptr; }
  Receive& reuse_receive(const match::Selector& selector, const RecvBuffer& room) {
    Receive& receive = *std::exchange(spare_receives_, spare_receives_->next_spare);
    receive.prepare(selector, room);
    return receive;
  }

  /// Publishes the status that the operation holds. The caller must not touch it again.
  [[gnu::always_inline]] void complete(Operation& operation) {
    if (operation.released) [[unlikely]]
      return complete_released(operation);
    operation.done.store(true, std::memory_order_release);
  }

  void fail(Operation& operation, Errc error, Rank peer) {
    operation.status = {error, peer};
    complete(operation);
  }

  /// The handle lets go.
  void release(Operation& operation) {
    if (operation.done.load(std::memory_order_relaxed)) return recycle(operation);
    operation.released = true;
  }

  /// Releases an unfinished operation, and makes `callback` due when it completes.
  void call_after(Operation& operation, Callback callback) {
    const auto place = waiting_.insert(waiting_.end(), {std::move(callback), {}, {}});
    place->place = place;
    operation.continuation = &*place;
    operation.released = true;
  }
  void call_soon(Callback callback, const Status& status) {
    due_.push_back({std::move(callback), status, {}});
  }

  /// See Pool::trim().
  void trim() {
    sends_.trim();
    if (!receives_.is_large()) return;
    while (has_spare_receive()) {
      receives_.recycle(*std::exchange(spare_receives_, spare_receives_->next_spare));
    }
    receives_.trim();
  }

  [[nodiscard]] bool callbacks_due() const { return !due_.empty(); }
  Continuation next_due() {
    Continuation next = std::move(due_.front());
    due_.pop_front();
    return next;
  }

 private:
  void recycle(Operation& operation) {
    if (operation.is_send) return sends_.recycle(static_cast<Send&>(operation));
    auto& receive = static_cast<Receive&>(operation);
    receive.next_spare = std::exchange(spare_receives_, &receive);
  }

  [[gnu::noinline]] void complete_released(Operation& operation) {
    operation.released = false;
    if (!operation.pooled) return operation.done.store(true, std::memory_order_release);
    if (Continuation* continuation = std::exchange(operation.continuation, nullptr)) {
      continuation->status = operation.status;
      due_.splice(due_.end(), waiting_, continuation->place);
    }
    recycle(operation);
  }

  void* owner_;
  Pool<Send> sends_;
  Pool<Receive> receives_;
  Receive* spare_receives_ = nullptr;
  std::list<Continuation> waiting_;
  std::list<Continuation> due_;
};

}  // namespace tagwire::protocol
