// Handles of work in progress. None may outlive its queue.
#pragma once

#include <atomic>
#include <optional>
#include <utility>

#include "tagwire/types.hpp"

namespace tagwire {

namespace detail {

/// The part of an operation that its handle reads without entering the library.
struct Outcome {
  Status status;
  std::atomic<bool> done = false;
};

/// Shared by all sends that finish as they are posted, which therefore allocate nothing.
TAGWIRE_API extern Outcome sent_at_once;

TAGWIRE_API void release(Outcome* outcome) noexcept;

struct Held;
class FaultAccess;
class NodeAccess;
class ReceiveSlot;

}  // namespace detail

/// A send or receive that has been started. Dropping the handle lets the operation finish
/// unobserved; its buffer stays in use until then.
class [[nodiscard]] Request {
 public:
  Request() = default;
  Request(Request&& other) noexcept : outcome_(std::exchange(other.outcome_, nullptr)) {}
  Request& operator=(Request&& other) noexcept {
    drop(std::exchange(outcome_, std::exchange(other.outcome_, nullptr)));
    return *this;
  }
  ~Request() { drop(outcome_); }

  /// Whether the handle holds an operation. A successful test or wait empties it.
  explicit operator bool() const { return outcome_ != nullptr; }

  /// Looks without making progress. The handle must not be empty.
  [[nodiscard]] bool done() const { return outcome_->done.load(std::memory_order_acquire); }

  /// Valid once done().
  [[nodiscard]] const Status& status() const { return outcome_->status; }

  /// Turns the handle into a pointer and back, for language bindings.
  [[nodiscard]] detail::Outcome* into_raw() && { return std::exchange(outcome_, nullptr); }
  static Request from_raw(detail::Outcome* raw) { return Request{raw}; }

 private:
  friend class Queue;
  friend class detail::FaultAccess;
  explicit Request(detail::Outcome* outcome) : outcome_(outcome) {}

  static void drop(detail::Outcome* outcome) {
    if (outcome != nullptr && outcome != &detail::sent_at_once) detail::release(outcome);
  }

  detail::Outcome* outcome_ = nullptr;
};

/// A message that a matched probe took out of matching. It must be passed to mrecv or imrecv.
class [[nodiscard]] Message {
 public:
  Message() = default;
  Message(Message&& other) noexcept
      : held_(std::exchange(other.held_, nullptr)), status_(other.status_) {}
  Message& operator=(Message&& other) noexcept {
    held_ = std::exchange(other.held_, nullptr);
    status_ = other.status_;
    return *this;
  }
  ~Message() = default;

  /// False if the probe failed (status() says why) or the message has been received.
  explicit operator bool() const { return held_ != nullptr; }
  [[nodiscard]] const Status& status() const { return status_; }

 private:
  friend class Queue;
  Message(detail::Held* held, const Status& status) : held_(held), status_(status) {}

  detail::Held* held_ = nullptr;
  Status status_;
};

}  // namespace tagwire
