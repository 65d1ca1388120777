// Making, starting, cancelling and freeing requests.
#include "lib/mpi/pending.hpp"

#include <vector>

namespace tagwire::mpi {
namespace {

Pending& add_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request) {
  Pending& pending = add_request(call.communicator(), *request);
  pending.task = std::move(task);
  return pending;
}

void recycle(Pending& pending) {
  pending.task.reset();
  pending.send = {};
  pending.persistent = false;
  pending.active = true;
  restock_request(pending);
}

/// Keeps a freed request for as long as the queue may use its memory.
void keep_until_done(Pending& freed) {
  // Not destroyed at exit, when another thread may be inside the queue.
  static auto& orphans = *new std::vector<Pending*>;
  static std::size_t sweep_at = 0;
  const Guard guard;
  orphans.push_back(&freed);
  if (orphans.size() < sweep_at) return;
  std::erase_if(orphans, [](Pending* orphan) {
    const bool done = orphan->done();
    if (done) recycle(*orphan);
    return done;
  });
  sweep_at = 2 * orphans.size();
}

bool start(Call& call, MPI_Request handle) {
  constexpr auto not_persistent = "the request is not persistent";
  if (was_born_finished(handle)) return call.reject(MPI_ERR_REQUEST, not_persistent);
  Pending* pending = check_request(call, handle);
  if (pending == nullptr) return false;
  call.set_communicator(pending->communicator);
  if (!pending->persistent) return call.reject(MPI_ERR_REQUEST, not_persistent);
  if (pending->active) return call.reject(MPI_ERR_REQUEST, "the request is already active");
  pending->cancelling.store(false, std::memory_order_relaxed);
  pending->active = pending->task->start(call);
  return pending->active;
}

}  // namespace

Pending& add_request(Communicator& communicator, MPI_Request& handle) {
  Channel& channel = communicator.channel();
  const Channel::Turn turn{channel};
  const auto [its_handle, pending] = pending_requests.add(channel.requests);
  communicator.retain(turn);
  pending.communicator = &communicator;
  pending.cancelling.store(false, std::memory_order_relaxed);
  pending.receive.leave_unused();
  handle = its_handle;
  return pending;
}

void remove_request(MPI_Request& handle, Pending& pending) {
  PendingTable::retire(std::exchange(handle, MPI_REQUEST_NULL), pending);
  recycle(pending);
}

int start_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request) {
  if (!call.check_pointer(request, "request") || !task->start(call)) return call.error();
  add_task(call, std::move(task), request);
  return MPI_SUCCESS;
}

int add_persistent_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request) {
  if (!call.check_pointer(request, "request")) return call.error();
  Pending& pending = add_task(call, std::move(task), request);
  pending.persistent = true;
  pending.active = false;
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Start)(MPI_Request* request) {
  Call call{__func__};
  if (call.enter() && call.check_pointer(request, "request")) start(call, *request);
  return call.error();
}

TAGWIRE_MPI(MPI_Startall)(int count, MPI_Request requests[]) {
  Call call{__func__};
  if (!call.enter() || !call.check_array(requests, count, "array_of_requests")) return call.error();
  for (int i = 0; i < count; ++i) {
    if (!start(call, requests[i])) break;
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Cancel)(MPI_Request* request) {
  Call call{__func__};
  if (!call.enter() || !call.check_pointer(request, "request")) return call.error();
  if (was_born_finished(*request)) return MPI_SUCCESS;
  Pending* pending = check_request(call, *request);
  if (pending == nullptr) return call.error();
  pending->cancelling.store(true, std::memory_order_relaxed);
  if (pending->is_receive()) {
    pending->receive.cancel(pending->queue());
  } else if (!pending->task) {
    pending->queue().cancel(pending->send);
  } else if (pending->active) {
    return call.raise_users(pending->task->cancel());
  }
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Request_free)(MPI_Request* request) {
  Call call{__func__};
  if (!call.enter() || !call.check_pointer(request, "request")) return call.error();
  if (was_born_finished(*request)) {
    *request = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
  }
  Pending* pending = check_request(call, *request);
  if (pending == nullptr) return call.error();
  MPI_Request handle = std::exchange(*request, MPI_REQUEST_NULL);
  const std::optional<int> code = pending->task ? pending->task->let_go() : MPI_SUCCESS;
  if (!code) return MPI_SUCCESS;
  PendingTable::retire(handle, *pending);
  if (pending->is_receive()) pending->receive.detach(pending->queue());
  pending->send || !pending->active ? recycle(*pending) : keep_until_done(*pending);
  return call.raise_users(*code);
}

}  // namespace tagwire::mpi
