// A receive in its caller's memory, for a layer that is linked with the core and has request
// objects of its own.
#pragma once

#include "lib/protocol/operation.hpp"
#include "tagwire/queue.hpp"

namespace tagwire::detail {

/// Serves one receive after another. It must stay in place until each is done.
class ReceiveSlot {
 public:
  ReceiveSlot() = default;
  ReceiveSlot(const ReceiveSlot&) = delete;
  ReceiveSlot& operator=(const ReceiveSlot&) = delete;
  ~ReceiveSlot() = default;

  /// As Queue::irecv().
  void post(Queue& queue, Rank from, const Pattern& pattern, const RecvBuffer& room);
  /// The same, if that needs no search, lock or system call. False changes nothing.
  [[nodiscard]] bool try_post(Queue& queue, Rank from, Label label, void* room, std::size_t size);
  /// As dropping a Request does, but the slot is in use until done().
  void detach(Queue& queue);
  /// Makes done() false without posting.
  void leave_unused() { receive_.done.store(false, std::memory_order_relaxed); }

  [[nodiscard]] bool done() const { return receive_.done.load(std::memory_order_acquire); }
  [[nodiscard]] const Status& status() const { return receive_.status; }

  /// As the queue's own.
  void await(Queue& queue) {
    if (!done()) queue.await(receive_, forever);
  }
  void cancel(Queue& queue);

 private:
  friend class FaultAccess;

  protocol::Receive receive_{protocol::Receive::unpooled};
};

}  // namespace tagwire::detail
