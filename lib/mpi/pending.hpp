// What an MPI_Request stands for.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "lib/mpi/call.hpp"

namespace tagwire::mpi {

/// Anything more than one request of the queue on the user's own bytes. A task advances through
/// the queue's requests and callbacks, so any wait drives it.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  /// Runs once, or at each MPI_Start if the request is persistent. False as for Call's checks.
  [[nodiscard]] virtual bool start(Call& call) = 0;
  /// Must neither call the queue nor take a lock.
  [[nodiscard]] virtual bool done() const = 0;
  /// Valid once done().
  [[nodiscard]] virtual Status status() const = 0;

  // These give the code that a function of the user's has returned, if one is called.
  [[nodiscard]] virtual int cancel() { return MPI_SUCCESS; }
  /// After status() has been reported in `out`, which may be MPI_STATUS_IGNORE.
  [[nodiscard]] virtual int amend(MPI_Status* /*out*/) { return MPI_SUCCESS; }
  /// The user gives up the handle. Nothing if that must stay valid until the task removes it.
  [[nodiscard]] virtual std::optional<int> let_go() { return MPI_SUCCESS; }
};

struct Pending {
  Pending(Communicator* its_communicator, Request its_request)
      : communicator(its_communicator), request(std::move(its_request)) {}

  [[nodiscard]] bool done() const { return task ? task->done() : request.done(); }
  [[nodiscard]] Status status() const { return task ? task->status() : request.status(); }
  [[nodiscard]] Queue& queue() const { return communicator->queue(); }

  Communicator* communicator;  ///< Retained, for its error handler.
  Request request;             ///< Empty if there is a task.
  std::unique_ptr<Task> task;
  bool persistent = false;
  bool active = true;
  std::atomic<bool> cancelling{false};  ///< MPI_Cancel may come from another thread than the wait.
};

using PendingTable = HandleTable<MPI_Request, Pending>;
inline constinit PendingTable pending_requests;

/// The handles of every send that finished as it was posted, and of every receive from
/// MPI_PROC_NULL. No object stands behind them.
inline MPI_Request finished_send() { return handle_from<MPI_Request>(4096); }
inline MPI_Request finished_receive() { return handle_from<MPI_Request>(4097); }
inline bool was_born_finished(MPI_Request handle) { return bits_of(handle) / 2 == 2048; }

[[gnu::always_inline]] inline MPI_Request add_request(Communicator& communicator, Request request) {
  Channel& channel = communicator.channel();
  const Channel::Turn turn{channel};
  communicator.retain(turn);
  return pending_requests.add(channel.requests, &communicator, std::move(request)).handle;
}

[[gnu::always_inline]] inline void remove_request(MPI_Request& handle, Pending& pending) {
  Communicator& communicator = *pending.communicator;
  PendingTable::retire(std::exchange(handle, MPI_REQUEST_NULL), pending);
  communicator.release([&] { PendingTable::restock(communicator.channel().requests, pending); });
}

/// Null, after raising MPI_ERR_REQUEST, unless an object stands behind the handle.
inline Pending* check_request(Call& call, MPI_Request handle) {
  Pending* pending = pending_requests.find(handle);
  if (pending == nullptr) call.reject_handle(MPI_ERR_REQUEST, "request", bits_of(handle));
  return pending;
}

/// The task behind a handle, if it is of this kind; else null, after raising MPI_ERR_REQUEST.
template <class Kind>
Kind* check_task(Call& call, MPI_Request handle, const char* kind) {
  const Pending* pending = call.enter() ? check_request(call, handle) : nullptr;
  if (pending == nullptr) return nullptr;
  call.set_communicator(pending->communicator);
  auto* task = dynamic_cast<Kind*>(pending->task.get());
  if (task == nullptr) call.fail(MPI_ERR_REQUEST, "the request is not {}", kind);
  return task;
}

/// These end a call that makes a request, on the call's communicator.
int start_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request);
int add_persistent_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request);

}  // namespace tagwire::mpi
