// Making, starting, cancelling and freeing requests.
#include "lib/mpi/p2p/request_state.hpp"

#include <vector>

namespace tagwire::mpi {
namespace {

RequestState& add_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request) {
  RequestState& state = add_request(call.communicator(), *request);
  state.task = std::move(task);
  return state;
}

void recycle(RequestState& state) {
  state.task.reset();
  state.send = {};
  state.persistent = false;
  state.active = true;
  restock_request(state);
}

/// Keeps a freed request for as long as the queue may use its memory.
void keep_until_done(RequestState& freed) {
  // Not destroyed at exit, when another thread may be inside the queue.
  static auto& orphans = *new std::vector<RequestState*>;
  static std::size_t sweep_at = 0;
  const Guard guard;
  orphans.push_back(&freed);
  if (orphans.size() < sweep_at) return;
  std::erase_if(orphans, [](RequestState* orphan) {
    const bool done = orphan->done();
    if (done) recycle(*orphan);
    return done;
  });
  sweep_at = 2 * orphans.size();
}

bool start(Call& call, MPI_Request handle) {
  constexpr auto not_persistent = "the request is not persistent";
  if (was_born_finished(handle)) return call.reject(MPI_ERR_REQUEST, not_persistent);
  RequestState* state = check_request(call, handle);
  if (state == nullptr) return false;
  call.set_communicator(state->communicator);
  if (!state->persistent) return call.reject(MPI_ERR_REQUEST, not_persistent);
  if (state->active) return call.reject(MPI_ERR_REQUEST, "the request is already active");
  state->cancelling.store(false, std::memory_order_relaxed);
  state->active = state->task->start(call);
  return state->active;
}

}  // namespace

RequestState& add_request(Communicator& communicator, MPI_Request& handle) {
  Vci& vci = communicator.vci();
  const Vci::Lock lock{vci};
  RequestState& state = request_table.next_or_new(vci.requests);
  state.receive.leave_unused();
  handle = take_request(communicator, vci, state);
  return state;
}

void remove_request(MPI_Request& handle, RequestState& state) {
  RequestTable::retire(std::exchange(handle, MPI_REQUEST_NULL), state);
  recycle(state);
}

int start_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request) {
  if (!call.check_pointer(request, "request") || !task->start(call)) return call.error();
  add_task(call, std::move(task), request);
  return MPI_SUCCESS;
}

int add_persistent_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request) {
  if (!call.check_pointer(request, "request")) return call.error();
  RequestState& state = add_task(call, std::move(task), request);
  state.persistent = true;
  state.active = false;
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
  RequestState* state = check_request(call, *request);
  if (state == nullptr) return call.error();
  state->cancelling.store(true, std::memory_order_relaxed);
  if (state->is_receive()) {
    state->receive.cancel(state->queue());
  } else if (!state->task) {
    state->queue().cancel(state->send);
  } else if (state->active) {
    return call.raise_users(state->task->cancel());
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
  RequestState* state = check_request(call, *request);
  if (state == nullptr) return call.error();
  MPI_Request handle = std::exchange(*request, MPI_REQUEST_NULL);
  const std::optional<int> code = state->task ? state->task->let_go() : MPI_SUCCESS;
  if (!code) return MPI_SUCCESS;
  RequestTable::retire(handle, *state);
  if (state->is_receive()) state->receive.detach(state->queue());
  state->send || !state->active ? recycle(*state) : keep_until_done(*state);
  return call.raise_users(*code);
}

}  // namespace tagwire::mpi
