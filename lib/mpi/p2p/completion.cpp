// The wait, test and get_status families. They differ only in how long they wait (Patience) and in
// whether they free what has finished, which the constness of the handles decides.
#include <algorithm>

#include "lib/base/clock.hpp"
#include "lib/base/system.hpp"
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/faults/recovery.hpp"
#include "lib/mpi/faults/ulfm_program.hpp"
#include "lib/mpi/p2p/request_state.hpp"

namespace tagwire::mpi {
namespace {

constexpr Timeout time_to_cancel = std::chrono::seconds{3};

enum class Patience { wait, test };
enum class Phase {
  idle,
  running,
  /// The peer has finalized, so the request can never match. A correct program may still test and
  /// cancel it, so only a wait that would otherwise hang reports the failure.
  stranded,
  done,
};

Phase phase_of(MPI_Request handle) {
  if (was_born_finished(handle)) return Phase::done;
  const RequestState* state = request_table.find(handle);
  if (state == nullptr || !state->active) return Phase::idle;
  if (!state->done()) return Phase::running;
  const bool stranded = state->status().error == Errc::peer_closed && !state->cancelling;
  return stranded ? Phase::stranded : Phase::done;
}

bool is_over(MPI_Request handle) {
  const Phase phase = phase_of(handle);
  return phase == Phase::idle || phase == Phase::done;
}

VciSet vcis_of(int count, const MPI_Request* handles) {
  VciSet vcis;
  for (int i = 0; i < count && runtime.vcis.size() > 1; ++i) {
    const RequestState* state = request_table.find(handles[i]);
    if (state != nullptr) vcis.add(state->communicator->vci());
  }
  return vcis;
}

/// A loop of tests for a stranded request would otherwise hang in silence.
void warn_of_stranded(int count, const MPI_Request* handles) {
  static std::atomic<Instant> first_seen;
  static std::atomic_flag warned;
  const auto* stranded = std::ranges::find(handles, handles + count, Phase::stranded, phase_of);
  if (stranded == handles + count || warned.test()) return;
  Instant since;
  const Instant now = coarse_now();
  if (first_seen.compare_exchange_strong(since, now) || now < since + time_to_cancel) return;
  if (warned.test_and_set()) return;
  const RequestState& state = *request_table.find(*stranded);
  warn(fmt::format("warning: rank {} keeps testing a request that can never finish: {}",
                   world->rank(), state.queue().explain(state.status())));
}

/// A call looks at all of its requests, so a loop of calls on a long array takes linear time only
/// if each finishes a share of them. A stream of messages therefore keeps this polling, for a time
/// in proportion to the array. It pauses while its other end looks at an array of its own, so the
/// pause that ends the polling grows with the work done, and a lone message is hardly delayed.
[[gnu::noinline]] void follow_stream(const VciSet& vcis, int count, const MPI_Request* handles) {
  constexpr Duration longest_each{200};
  constexpr Duration longest_pause_each{40};
  constexpr int work_per_pause = 1024;
  const Instant start = precise_now();
  const MPI_Request* unfinished = handles;
  Duration work{};
  for (Instant now = start, until = start; now <= until;) {
    const bool happened = vcis.progress();
    const Instant before = std::exchange(now, precise_now());
    if (!happened) continue;
    unfinished = std::find_if_not(unfinished, handles + count, is_over);
    if (unfinished == handles + count) return;
    work += now - before;
    const Duration pause = count * std::min(longest_pause_each, work / work_per_pause);
    until = std::min(now + pause, start + count * longest_each);
  }
}

void progress_for(int count, const MPI_Request* handles) {
  constexpr int long_array = 1024;
  const VciSet vcis = vcis_of(count, handles);
  if (count >= long_array) return follow_stream(vcis, count, handles);
  vcis.progress();
}

/// Whether it is a receive from any source that waits for a failure to be acknowledged.
bool is_held(MPI_Request handle) {
  const RequestState* state = request_table.find(handle);
  if (state == nullptr || !state->active || state->send) return false;
  return state->task ? state->task->is_held()
                     : detail::FaultAccess{state->queue()}.is_held(state->receive);
}

[[gnu::cold]] int find_held(int count, const MPI_Request* handles) {
  const MPI_Request* held = std::find_if(handles, handles + count, is_held);
  return held != handles + count ? static_cast<int>(held - handles) : MPI_UNDEFINED;
}

/// How a wait or a test has ended.
struct Reach {
  bool ready;
  int held = MPI_UNDEFINED;  ///< Otherwise, the index of a request that is held, if one is.
};

/// `queues` is a Queue or a VciSet.
template <class Queues, class Ready>
Reach wait_unless_held(Queues& queues, int count, const MPI_Request* handles, const Ready& ready) {
  for (unsigned holds = 0;;) {
    bool reached = false;
    queues.wait_until([&] {
      reached = ready();
      return reached || wildcard_holds.load(std::memory_order_relaxed) != holds;
    });
    if (reached || (queues.progress() && ready())) return {true};
    holds = wildcard_holds;
    if (const int held = find_held(count, handles); held != MPI_UNDEFINED) return {false, held};
  }
}

/// `ready` is about these requests.
template <Patience patience, class Ready>
Reach reach(int count, const MPI_Request* handles, const Ready& ready) {
  if (ready()) return {true};
  if constexpr (patience == Patience::wait) {
    const VciSet vcis = vcis_of(count, handles);
    return wait_unless_held(vcis, count, handles, ready);
  }
  progress_for(count, handles);
  if (ready()) return {true};
  // Only now and then, since it looks at every request.
  thread_local std::uint8_t failures = 0;
  if (++failures == 0) warn_of_stranded(count, handles);
  if (wildcard_holds.load(std::memory_order_relaxed) == 0) return {false};
  return {false, find_held(count, handles)};
}

[[gnu::always_inline]] inline bool check_handle(Call& call, MPI_Request handle) {
  return handle == finished_send() || request_table.find(handle) != nullptr ||
         handle == MPI_REQUEST_NULL || handle == finished_receive() ||
         call.reject_handle(MPI_ERR_REQUEST, "request", bits_of(handle));
}

[[gnu::always_inline]] inline bool check_handles(Call& call, int count,
                                                 const MPI_Request* handles) {
  if (!call.enter() || !call.check_array(handles, count, "array_of_requests")) return false;
  for (int i = 0; i < count; ++i) {
    if (!check_handle(call, handles[i])) return false;
  }
  return true;
}

int report_empty(MPI_Status* out) {
  describe_in(out, empty_status);
  if (out != MPI_STATUS_IGNORE) out->MPI_ERROR = MPI_SUCCESS;
  return MPI_SUCCESS;
}

[[gnu::always_inline]] inline int report_trivial(MPI_Request handle, MPI_Status* out) {
  if (handle != finished_receive()) return report_empty(out);
  describe_in(out, proc_null_status);
  return MPI_SUCCESS;
}

/// Only a call's first failure runs an error handler.
[[gnu::cold]] int report_failure(Call& call, const RequestState& state, Status status,
                                 MPI_Status* out) {
  if (status.error == Errc::peer_closed && runtime.threaded) {
    // Another thread may be about to cancel it, as one does with a listener at shutdown.
    state.queue().wait_until([&] { return state.cancelling.load(); }, time_to_cancel);
  }
  if (status.error == Errc::peer_closed && state.cancelling) status.error = Errc::cancelled;
  if (status.error == Errc::cancelled || call.error() != MPI_SUCCESS) {
    describe_in(out, status);
    return status.error == Errc::cancelled ? MPI_SUCCESS : error_class_of(status.error);
  }
  call.set_communicator(state.communicator);
  return report(call, status, out);
}

/// The request stays active.
[[gnu::cold]] int report_held(Call& call, MPI_Request handle) {
  if (call.error() != MPI_SUCCESS) return MPIX_ERR_PROC_FAILED_PENDING;
  call.set_communicator(request_table.find(handle)->communicator);
  return call.fail(MPIX_ERR_PROC_FAILED_PENDING,
                   "a receive from any source is held up until MPIX_Comm_ack_failed has "
                   "acknowledged the communicator's failed ranks");
}

[[gnu::always_inline]] inline int report_request(Call& call, const RequestState& state,
                                                 const Status& status, MPI_Status* out) {
  if (!status.ok()) return report_failure(call, state, status, out);
  describe_in(out, status);
  return MPI_SUCCESS;
}

int report_task(Call& call, const RequestState& state, MPI_Status* out) {
  const int error = report_request(call, state, state.task->status(), out);
  return error != MPI_SUCCESS ? error : call.raise_users(state.task->amend(out));
}

int collect_task(Call& call, MPI_Request& handle, RequestState& state, MPI_Status* out) {
  if (!state.active) return report_empty(out);
  if (!wait_unless_held(state.queue(), 1, &handle, [&] { return state.task->done(); }).ready) {
    return report_held(call, handle);
  }
  state.active = false;
  const int error = report_task(call, state, out);
  if (state.persistent) return error;
  const int later = call.raise_users(state.task->let_go().value_or(MPI_SUCCESS));
  remove_request(handle, state);
  return error != MPI_SUCCESS ? error : later;
}

/// The common ends of a request, which need neither a wait nor an error handler. False changes
/// nothing.
[[gnu::always_inline]] inline bool try_collect(MPI_Request& handle, MPI_Status* out,
                                               bool threaded) {
  if (handle == finished_send()) {
    report_empty(out);
    handle = MPI_REQUEST_NULL;
    return true;
  }
  RequestState* state = request_table.find(handle);
  if (state == nullptr || !state->receive.done() || !state->receive.status().ok()) return false;
  describe_in(out, state->receive.status());
  RequestTable::retire(std::exchange(handle, MPI_REQUEST_NULL), *state);
  restock_request(*state, threaded);
  return true;
}

/// Waits for a request, reports it, and frees it or makes it inactive.
int collect(Call& call, MPI_Request& handle, MPI_Status* out) {
  RequestState* state = request_table.find(handle);
  if (state == nullptr) return report_trivial(std::exchange(handle, MPI_REQUEST_NULL), out);
  if (state->task) return collect_task(call, handle, *state, out);
  if (state->send) {
    state->queue().await(state->send);
  } else {
    state->receive.await(state->queue());
    if (try_collect(handle, out, runtime.threaded)) return MPI_SUCCESS;
    if (!state->receive.done()) return report_held(call, handle);
  }
  const int error = report_request(call, *state, state->status(), out);
  remove_request(handle, *state);
  return error;
}

/// Reports a request that is not running, and leaves it as it is.
int collect(Call& call, const MPI_Request& handle, MPI_Status* out) {
  const RequestState* state = request_table.find(handle);
  if (state == nullptr || !state->active) return report_trivial(handle, out);
  return state->task ? report_task(call, *state, out)
                     : report_request(call, *state, state->status(), out);
}

/// As collect(), for the calls that put each request's error in an array of statuses.
template <class Handle>
[[gnu::always_inline]] inline void collect_into(Call& call, Handle& handle, MPI_Status* statuses,
                                                int position) {
  if (statuses == MPI_STATUSES_IGNORE) {
    collect(call, handle, MPI_STATUS_IGNORE);
  } else {
    statuses[position].MPI_ERROR = collect(call, handle, &statuses[position]);
  }
}

int result_of_several(const Call& call) {
  return call.error() == MPI_SUCCESS ? MPI_SUCCESS : MPI_ERR_IN_STATUS;
}

/// Collects from `next` on for as long as try_collect() can, and returns where that ends.
template <bool threaded, bool with_statuses>
[[gnu::noinline]] int try_collect_run(int next, int count, MPI_Request* handles,
                                      MPI_Status* statuses) {
  MPI_Request* handle = handles + next;
  MPI_Status* status = with_statuses ? statuses + next : MPI_STATUS_IGNORE;
  for (; handle != handles + count && try_collect(*handle, status, threaded); ++handle) {
    if constexpr (with_statuses) (status++)->MPI_ERROR = MPI_SUCCESS;
  }
  return static_cast<int>(handle - handles);
}

int collect_all(Call& call, int count, MPI_Request* handles, MPI_Status* statuses) {
  const bool wanted = statuses != MPI_STATUSES_IGNORE;
  const auto run = runtime.threaded
                       ? (wanted ? try_collect_run<true, true> : try_collect_run<true, false>)
                       : (wanted ? try_collect_run<false, true> : try_collect_run<false, false>);
  for (int i = 0; (i = run(i, count, handles, statuses)) < count; ++i) {
    collect_into(call, handles[i], statuses, i);
  }
  return result_of_several(call);
}

int collect_all(Call& call, int count, const MPI_Request* handles, MPI_Status* statuses) {
  for (int i = 0; i < count; ++i) collect_into(call, handles[i], statuses, i);
  return result_of_several(call);
}

/// Ends a call on all of the requests, of which that at `held` is held. A wait collects those that
/// are done.
template <Patience patience, class Handle>
int report_held_among(Call& call, int held, int count, Handle* handles, MPI_Status* statuses) {
  for (int i = 0; i < count; ++i) {
    if (patience == Patience::wait && i != held && is_over(handles[i])) {
      collect_into(call, handles[i], statuses, i);
      continue;
    }
    const int error =
        i == held || is_held(handles[i]) ? report_held(call, handles[i]) : MPI_ERR_PENDING;
    if (statuses != MPI_STATUSES_IGNORE) statuses[i].MPI_ERROR = error;
  }
  return MPI_ERR_IN_STATUS;
}

/// As collect_all(), but each wait also ends if a later request is held, on which it may depend.
[[gnu::noinline]] int wait_all_unless_held(Call& call, int count, MPI_Request* handles,
                                           MPI_Status* statuses) {
  const VciSet vcis = vcis_of(count, handles);
  for (int i = 0; i < count; ++i) {
    const auto has_ended = [&] { return phase_of(handles[i]) != Phase::running; };
    const Reach end =
        has_ended() ? Reach{true} : wait_unless_held(vcis, count - i, handles + i, has_ended);
    if (!end.ready) {
      MPI_Status* rest = statuses != MPI_STATUSES_IGNORE ? statuses + i : statuses;
      return report_held_among<Patience::wait>(call, end.held, count - i, handles + i, rest);
    }
    collect_into(call, handles[i], statuses, i);
  }
  return result_of_several(call);
}

template <class Handle>
int test_one(Call call, Handle* handle, int* flag, MPI_Status* status) {
  if (!call.enter() || !call.check_pointer(handle, "request") || !check_handle(call, *handle) ||
      !call.check_pointer(flag, "flag")) {
    return call.error();
  }
  const Reach end = reach<Patience::test>(1, handle, [&] { return is_over(*handle); });
  *flag = end.ready;
  if (end.ready) return collect(call, *handle, status);
  return end.held == MPI_UNDEFINED ? MPI_SUCCESS : report_held(call, *handle);
}

template <class Handle>
int test_all(Call call, int count, Handle* handles, int* flag, MPI_Status* statuses) {
  if (!check_handles(call, count, handles) || !call.check_pointer(flag, "flag")) {
    return call.error();
  }
  const Reach end = reach<Patience::test>(
      count, handles, [&] { return std::all_of(handles, handles + count, is_over); });
  *flag = end.ready;
  if (end.ready) return collect_all(call, count, handles, statuses);
  if (end.held == MPI_UNDEFINED) return MPI_SUCCESS;
  return report_held_among<Patience::test>(call, end.held, count, handles, statuses);
}

/// False if no request has ended; `index` is then that of one that is held, or MPI_UNDEFINED.
/// Otherwise it is that of the first that is done, or of a stranded one if a wait has no other
/// hope, or MPI_UNDEFINED if none is active.
template <Patience patience>
bool find_done(int count, const MPI_Request* handles, int& index) {
  int found = MPI_UNDEFINED;
  const Reach end = reach<patience>(count, handles, [&] {
    bool hopeful = false;
    for (int i = 0; i < count; ++i) {
      const Phase phase = phase_of(handles[i]);
      if (phase == Phase::done || phase == Phase::stranded) found = i;
      if (phase == Phase::done) return true;
      hopeful |= patience == Patience::wait ? phase == Phase::running : phase != Phase::idle;
    }
    return !hopeful;
  });
  index = end.ready ? found : end.held;
  return end.ready;
}

template <Patience patience, class Handle>
int complete_any(Call call, int count, Handle* handles, int* index, int* flag, MPI_Status* status) {
  if (!check_handles(call, count, handles) || !call.check_pointer(index, "index") ||
      !call.check_pointer(flag, "flag")) {
    return call.error();
  }
  *flag = find_done<patience>(count, handles, *index);
  if (!*flag) return *index == MPI_UNDEFINED ? MPI_SUCCESS : report_held(call, handles[*index]);
  return *index == MPI_UNDEFINED ? report_empty(status) : collect(call, handles[*index], status);
}

template <Patience patience, class Handle>
int complete_some(Call call, int count, Handle* handles, int* outcount, int* indices,
                  MPI_Status* statuses) {
  if (!check_handles(call, count, handles) || !call.check_pointer(outcount, "outcount") ||
      !call.check_array(indices, count, "array_of_indices")) {
    return call.error();
  }
  // Even if one is done already: a server that restarts that one each time must not starve others.
  progress_for(count, handles);
  int first = 0;
  *outcount = 0;
  if (!find_done<patience>(count, handles, first)) {
    if (first == MPI_UNDEFINED) return MPI_SUCCESS;
    indices[(*outcount)++] = first;
    const int error = report_held(call, handles[first]);
    if (statuses != MPI_STATUSES_IGNORE) statuses[0].MPI_ERROR = error;
    return MPI_ERR_IN_STATUS;
  }
  if (first == MPI_UNDEFINED) {
    *outcount = MPI_UNDEFINED;
    return MPI_SUCCESS;
  }
  for (int i = first; i < count; ++i) {
    if (i != first && phase_of(handles[i]) != Phase::done) continue;
    indices[*outcount] = i;
    collect_into(call, handles[i], statuses, (*outcount)++);
  }
  return result_of_several(call);
}

}  // namespace

TAGWIRE_MPI(MPI_Wait)(MPI_Request* request, MPI_Status* status) {
  Call call{__func__};
  if (!call.enter() || !call.check_pointer(request, "request") || !check_handle(call, *request)) {
    return call.error();
  }
  return try_collect(*request, status, runtime.threaded) ? MPI_SUCCESS
                                                         : collect(call, *request, status);
}

TAGWIRE_MPI(MPI_Test)(MPI_Request* request, int* flag, MPI_Status* status) {
  return test_one(Call{__func__}, request, flag, status);
}

TAGWIRE_MPI(MPI_Request_get_status)(MPI_Request request, int* flag, MPI_Status* status) {
  return test_one(Call{__func__}, &std::as_const(request), flag, status);
}

TAGWIRE_MPI(MPI_Waitall)(int count, MPI_Request requests[], MPI_Status statuses[]) {
  Call call{__func__};
  if (!check_handles(call, count, requests)) return call.error();
  if (wildcards_used.load(std::memory_order_relaxed) && program_uses_ulfm()) [[unlikely]]
    return wait_all_unless_held(call, count, requests, statuses);
  return collect_all(call, count, requests, statuses);
}

TAGWIRE_MPI(MPI_Testall)(int count, MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  return test_all(Call{__func__}, count, requests, flag, statuses);
}

TAGWIRE_MPI(MPI_Request_get_status_all)
(int count, const MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  return test_all(Call{__func__}, count, requests, flag, statuses);
}

TAGWIRE_MPI(MPI_Waitany)(int count, MPI_Request requests[], int* index, MPI_Status* status) {
  int flag = 0;
  return complete_any<Patience::wait>(Call{__func__}, count, requests, index, &flag, status);
}

TAGWIRE_MPI(MPI_Testany)
(int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  return complete_any<Patience::test>(Call{__func__}, count, requests, index, flag, status);
}

TAGWIRE_MPI(MPI_Request_get_status_any)
(int count, const MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  return complete_any<Patience::test>(Call{__func__}, count, requests, index, flag, status);
}

TAGWIRE_MPI(MPI_Waitsome)
(int count, MPI_Request requests[], int* outcount, int indices[], MPI_Status statuses[]) {
  return complete_some<Patience::wait>(Call{__func__}, count, requests, outcount, indices,
                                       statuses);
}

TAGWIRE_MPI(MPI_Testsome)
(int count, MPI_Request requests[], int* outcount, int indices[], MPI_Status statuses[]) {
  return complete_some<Patience::test>(Call{__func__}, count, requests, outcount, indices,
                                       statuses);
}

TAGWIRE_MPI(MPI_Request_get_status_some)
(int count, const MPI_Request requests[], int* outcount, int indices[], MPI_Status statuses[]) {
  return complete_some<Patience::test>(Call{__func__}, count, requests, outcount, indices,
                                       statuses);
}

}  // namespace tagwire::mpi
