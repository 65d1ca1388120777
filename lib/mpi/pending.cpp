// Making, starting, cancelling and freeing requests.
#include "lib/mpi/pending.hpp"

#include <vector>

namespace tagwire::mpi {
namespace {

Pending& add_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request) {
  *request = add_request(call.communicator(), {});
  Pending& pending = *pending_requests.find(*request);
  pending.task = std::move(task);
  return pending;
}

/// Keeps the task of a freed request for as long as the queue may use its memory.
void keep_until_done(std::unique_ptr<Task> task) {
  // Not destroyed at exit, when another thread may be inside the queue.
  static auto& orphans = *new std::vector<std::unique_ptr<Task>>;
  static std::size_t sweep_at = 0;
  const Guard guard;
  orphans.push_back(std::move(task));
  if (orphans.size() < sweep_at) return;
  std::erase_if(orphans, [](const auto& orphan) { return orphan->done(); });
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
  if (!pending->task) {
    pending->queue().cancel(pending->request);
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
  if (pending->task && pending->active) keep_until_done(std::move(pending->task));
  remove_request(handle, *pending);
  return call.raise_users(*code);
}

}  // namespace tagwire::mpi
