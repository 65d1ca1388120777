// What an MPI_Request stands for.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "lib/api/receive_slot.hpp"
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
  /// Valid once done(), and bound by the same rule.
  [[nodiscard]] virtual Status status() const = 0;
  /// Whether it needs a receive that a failure holds up: see FaultAccess::hold_wildcards().
  [[nodiscard]] virtual bool is_held() const { return false; }

  // These give the code that a function of the user's has returned, if one is called.
  [[nodiscard]] virtual int cancel() { return MPI_SUCCESS; }
  /// After status() has been reported in `out`, which may be MPI_STATUS_IGNORE.
  [[nodiscard]] virtual int amend(MPI_Status* /*out*/) { return MPI_SUCCESS; }
  /// The user gives up the handle. Nothing if that must stay valid until the task removes it.
  [[nodiscard]] virtual std::optional<int> let_go() { return MPI_SUCCESS; }
};

/// A receive into contiguous memory is this object itself, which the queue matches and completes.
/// Any other request has a task, or is a send that could not finish at once.
struct RequestState {
  [[nodiscard]] bool is_receive() const { return !task && !send; }
  [[nodiscard]] bool done() const {
    return task ? task->done() : send ? send.done() : receive.done();
  }
  [[nodiscard]] Status status() const {
    return task ? task->status() : send ? send.status() : receive.status();
  }
  [[nodiscard]] Queue& queue() const { return communicator->queue(); }

  detail::ReceiveSlot receive;           ///< Never done() in any other request.
  Communicator* communicator = nullptr;  ///< Retained, for its error handler.
  Request send;
  std::unique_ptr<Task> task;
  bool persistent = false;
  bool active = true;
  std::atomic<bool> cancelling{false};  ///< MPI_Cancel may come from another thread than the wait.
};

using RequestTable = HandleTable<MPI_Request, RequestState, true>;
inline constinit RequestTable request_table;

/// The handles of every send that finished as it was posted, and of every receive from
/// MPI_PROC_NULL. No object stands behind them.
inline MPI_Request finished_send() { return handle_from<MPI_Request>(4096); }
inline MPI_Request finished_receive() { return handle_from<MPI_Request>(4097); }
inline bool was_born_finished(MPI_Request handle) { return bits_of(handle) / 2 == 2048; }

/// Makes a request of the VCI's next free slot. The caller holds the VCI's lock.
[[gnu::always_inline]] inline MPI_Request take_request(Communicator& communicator, Vci& vci,
                                                       RequestState& next) {
  next.communicator = &communicator;
  next.cancelling.store(false, std::memory_order_relaxed);
  communicator.retain();
  return RequestTable::take(vci.requests, next);
}

/// The caller then posts its receive, or gives it a send or a task.
RequestState& add_request(Communicator& communicator, MPI_Request& handle);

/// The same with a receive, if nothing stands in the way. False changes nothing.
[[gnu::always_inline]] inline bool try_add_receive(Communicator& communicator, Rank from,
                                                   Label label, void* room, std::size_t size,
                                                   MPI_Request& handle) {
  Vci& vci = communicator.vci();
  const auto add = [&]() __attribute__((always_inline)) {
    RequestState* state = RequestTable::next_in(vci.requests);
    if (state == nullptr || !state->receive.try_post(*vci.queue, from, label, room, size)) {
      return false;
    }
    handle = take_request(communicator, vci, *state);
    return true;
  };
  if (!runtime.threaded) [[likely]]
    return add();
  // Neither this lock nor the queue's is waited for here, so one may be taken under the other.
  const BiasedLock::Shortcut shortcut{vci.lock};
  return shortcut && add();
}

/// For a request whose handle is retired, and that is as a finished receive is.
[[gnu::always_inline]] inline void restock_request(RequestState& state,
                                                   bool threaded = runtime.threaded) {
  Communicator& communicator = *state.communicator;
  communicator.release([&] { RequestTable::restock(communicator.vci().requests, state); },
                       threaded);
}

/// The queue must have no more use for its memory.
void remove_request(MPI_Request& handle, RequestState& state);

/// Null, after raising MPI_ERR_REQUEST, unless an object stands behind the handle.
inline RequestState* check_request(Call& call, MPI_Request handle) {
  RequestState* state = request_table.find(handle);
  if (state == nullptr) call.reject_handle(MPI_ERR_REQUEST, "request", bits_of(handle));
  return state;
}

/// The task behind a handle, if it is of this kind; else null, after raising MPI_ERR_REQUEST.
template <class Kind>
Kind* check_task(Call& call, MPI_Request handle, const char* kind) {
  const RequestState* state = call.enter() ? check_request(call, handle) : nullptr;
  if (state == nullptr) return nullptr;
  call.set_communicator(state->communicator);
  auto* task = dynamic_cast<Kind*>(state->task.get());
  if (task == nullptr) call.fail(MPI_ERR_REQUEST, "the request is not {}", kind);
  return task;
}

/// These end a call that makes a request, on the call's communicator.
int start_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request);
int add_persistent_task(Call& call, std::unique_ptr<Task> task, MPI_Request* request);

}  // namespace tagwire::mpi
