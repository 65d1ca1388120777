#include "lib/api/fault_access.hpp"

#include "lib/api/receive_slot.hpp"
#include "lib/runtime/queue_impl.hpp"

namespace tagwire::detail {
namespace {

/// A queue's engine, under its lock until the end of the statement.
class LockedEngine {
 public:
  explicit LockedEngine(Queue::Impl& impl) : lock_(impl.waiter.lock), engine_(impl.engine) {}
  Engine* operator->() const { return &engine_; }

 private:
  QueueLock::Scope lock_;
  Engine& engine_;
};

}  // namespace

void FaultAccess::listen(std::function<void()> listener) const {
  LockedEngine(*queue_.impl_)->active_messages().listen(std::move(listener));
}

std::optional<protocol::Event> FaultAccess::take_event() const {
  return LockedEngine(*queue_.impl_)->active_messages().take();
}

void FaultAccess::send(Rank to, Context context, Bytes body) const {
  LockedEngine(*queue_.impl_)->send_active(to, context, body);
}

bool FaultAccess::is_gone(Rank peer) const { return LockedEngine(*queue_.impl_)->is_gone(peer); }

bool FaultAccess::has_failed(Rank peer) const {
  const LockedEngine engine{*queue_.impl_};
  const protocol::Peer* known = engine->peers().known(peer);
  if (known == nullptr || !known->failed() || known->leaving) return false;
  return known->failure != Errc::unreachable || !engine->peers().is_stranger(peer);
}

std::vector<Rank> FaultAccess::failed() const {
  return LockedEngine(*queue_.impl_)->failed_peers();
}

void FaultAccess::revoke(Context context) const { LockedEngine(*queue_.impl_)->revoke(context); }

bool FaultAccess::is_revoked(Context context) const {
  return LockedEngine(*queue_.impl_)->is_revoked(context);
}

void FaultAccess::retire(Context context) const { LockedEngine(*queue_.impl_)->retire(context); }

void FaultAccess::spare_wildcards(Context context, bool (*spared)()) const {
  LockedEngine(*queue_.impl_)->spare_wildcards(context, spared);
}

void FaultAccess::hold_wildcards(Context context, std::optional<Rank> failed) const {
  LockedEngine(*queue_.impl_)->hold_wildcards(context, failed);
}

bool FaultAccess::is_held(const Request& request) const {
  return !request.done() && LockedEngine(*queue_.impl_)
                                ->holder_of(static_cast<protocol::Operation&>(*request.outcome_));
}

bool FaultAccess::is_held(const ReceiveSlot& receive) const {
  return LockedEngine(*queue_.impl_)->holder_of(receive.receive_).has_value();
}

Status FaultAccess::end_held(const Request& request) const {
  do {
    LockedEngine(*queue_.impl_)->fail_if_held(static_cast<protocol::Receive&>(*request.outcome_));
  } while (!queue_.await(request));
  return request.status();
}

}  // namespace tagwire::detail
