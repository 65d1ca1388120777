// What the MPI layer calls of the queue, passed on to the Cluster. The linker prefers these
// definitions to libtagwire's, so the product needs no hook for them. No wait has a timeout.
#include "lib/api/fault_access.hpp"
#include "lib/api/receive_slot.hpp"
#include "tests/mpi/simulator/cluster.hpp"

namespace tagwire {

using detail::Outcome;
using scale::Cluster;

bool Queue::inject(Rank /*to*/, Label /*label*/, const void* /*data*/, std::size_t /*size*/) {
  return false;
}

Outcome* Queue::start_send(Rank to, Label label, SendBuffer data) {
  auto outcome = std::make_unique<Outcome>();
  const bool pending = Cluster::current().send(to, label, data, *outcome);
  return pending ? outcome.release() : &detail::sent_at_once;
}

Outcome* Queue::start_recv(Rank from, Pattern pattern, RecvBuffer room) {
  auto outcome = std::make_unique<Outcome>();
  Cluster::current().receive(from, pattern, room, *outcome);
  return outcome.release();
}

Outcome* Queue::start_plain_recv(Rank from, Label label, void* room, std::size_t size) {
  return start_recv(from, {label.tag, label.context}, {room, size});
}

void detail::release(Outcome* outcome) noexcept { Cluster::current().release(outcome); }

void Queue::cancel(const Request& request) { Cluster::current().cancel(*request.outcome_); }

void Queue::on_completion(Request request, Callback callback) {
  Cluster::current().on_completion(std::move(request), std::move(callback));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
void Queue::set_sender_test(Context /*context*/, std::function<bool(Rank)> /*sends*/) {}

bool Queue::progress() { return Cluster::current().progress(); }

bool Queue::wait_until(bool (*ready)(const void*), const void* argument, Timeout /*timeout*/) {
  Cluster::current().wait_until([&] { return ready(argument); });
  return true;
}

bool Queue::await(Outcome& outcome, Timeout /*timeout*/) {
  Cluster::current().wait_until([&] { return outcome.done.load(); });
  return true;
}

std::string Queue::explain(const Status& status) const {
  return fmt::format("{} (rank {})", describe(status.error), status.source);
}

void detail::ReceiveSlot::post(Queue& /*queue*/, Rank from, const Pattern& pattern,
                               const RecvBuffer& room) {
  leave_unused();
  Cluster::current().receive(from, pattern, room, receive_);
}

bool detail::ReceiveSlot::try_post(Queue& /*queue*/, Rank /*from*/, Label /*label*/, void* /*room*/,
                                   std::size_t /*size*/) {
  return false;
}

void detail::ReceiveSlot::cancel(Queue& /*queue*/) { Cluster::current().cancel(receive_); }
void detail::ReceiveSlot::detach(Queue& /*queue*/) {}

// NOLINTBEGIN(readability-convert-member-functions-to-static)
namespace detail {

// A Planner has no cluster.
void FaultAccess::listen(std::function<void()> listener) const {
  if (Cluster::exists()) Cluster::current().listen(std::move(listener));
}

std::optional<protocol::Event> FaultAccess::take_event() const {
  return Cluster::current().take_event();
}

void FaultAccess::send(Rank to, Context context, Bytes body) const {
  Cluster::current().send_active(to, context, body);
}

bool FaultAccess::is_gone(Rank peer) const { return Cluster::current().is_gone(peer); }
bool FaultAccess::has_failed(Rank peer) const { return Cluster::current().has_failed(peer); }
std::vector<Rank> FaultAccess::failed() const { return Cluster::current().failed(); }
void FaultAccess::revoke(Context context) const { Cluster::current().revoke(context); }
bool FaultAccess::is_revoked(Context context) const {
  return Cluster::current().is_revoked(context);
}

// Nothing is retired or held.
void FaultAccess::retire(Context /*context*/) const {}
void FaultAccess::spare_wildcards(Context /*context*/, bool (* /*spared*/)()) const {}
void FaultAccess::hold_wildcards(Context /*context*/, std::optional<Rank> /*failed*/) const {}
bool FaultAccess::is_held(const Request& /*request*/) const { return false; }
bool FaultAccess::is_held(const ReceiveSlot& /*receive*/) const { return false; }
Status FaultAccess::end_held(const Request& request) const { return request.status(); }

}  // namespace detail
// NOLINTEND(readability-convert-member-functions-to-static)

}  // namespace tagwire
