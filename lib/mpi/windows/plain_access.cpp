// The calls that access a window or flush. Each has a short path for a predefined type that is the
// same at both ends, on a target that is ready. Any other call, right or wrong, is checked in full.
#include <bit>

#include "lib/mpi/p2p/request_state.hpp"
#include "lib/mpi/windows/access.hpp"
#include "lib/transport/gpu/payload.hpp"

namespace tagwire::mpi {
namespace {

using Kind = Access::Kind;

/// Null unless it is open, and the epoch lets it be accessed.
[[gnu::always_inline]] inline Window::Target* ready_target(Window* window, int rank) {
  if (window == nullptr || static_cast<std::size_t>(rank) >= window->targets.size()) return nullptr;
  Window::Target* target = window->find_target(rank);
  if (target == nullptr) return nullptr;
  const bool allowed = window->epoch() >= Epoch::fence || target->granted();
  return allowed && target->is_open() ? target : nullptr;
}

[[gnu::always_inline]] inline bool matches_target(const Access::Buffer& buffer,
                                                  const Access& given) {
  return buffer.type == given.type && buffer.count == given.count &&
         bits_of(buffer.address) > bits_of(MPI_IN_PLACE);
}

[[gnu::always_inline]] inline Errc try_start(RemoteRegion& region, std::uint64_t offset,
                                             std::size_t bytes, const Access& given) {
  const void* source = given.source.address;
  void* result = const_cast<void*>(given.result.address);
  if (given.kind == Kind::put) return region.put(offset, source, bytes);
  if (given.kind == Kind::get) return region.get(offset, result, bytes);
  if (given.kind == Kind::compare_and_swap) {
    if (given.compare == nullptr || !allows_compare_and_swap(*find_predefined(given.type)))
      return Errc::bad_argument;
    return region.compare_swap(offset, given.compare, source, bytes, result);
  }
  const auto* entry = accumulation_entry(given.op, given.type);
  if (entry == nullptr) return Errc::bad_argument;
  const auto known = std::bit_cast<Accumulation>(entry->load(std::memory_order_relaxed));
  if (known.element == Element::none) return Errc::bad_argument;
  return region.accumulate(offset, known.op, known.element, source, given.count, result);
}

/// No error but Errc::gpu changes anything.
[[gnu::always_inline]] inline Errc try_access(const Access& given) {
  const std::size_t size = scalar_size(given.type);
  if (size == 0 || static_cast<std::uint64_t>(given.count) - 1 >= max_count ||
      (given.has_source() && !matches_target(given.source, given)) ||
      (given.fetches() && !matches_target(given.result, given)) ||
      (given.kind == Kind::accumulate && given.op == MPI_NO_OP)) {
    return Errc::bad_argument;
  }
  Window* window = find_window(given.window);
  Window::Target* target = ready_target(window, given.rank);
  const std::size_t bytes = given.count * size;
  std::uint64_t offset = 0;
  if (target == nullptr || __builtin_mul_overflow(given.disp, target->disp_unit, &offset) ||
      offset > target->size || bytes > target->size - offset) {
    return Errc::bad_argument;
  }
  const Errc error = try_start(target->data, target->start + offset, bytes, given);
  if (error == Errc::ok) window->note_access(*target);
  return error;
}

[[gnu::noinline]] int report_status(const char* function, MPI_Win win, const Status& status) {
  Call call{function};
  return enter_window(call, win) != nullptr && check_flush(call, status) ? MPI_SUCCESS
                                                                         : call.error();
}

[[gnu::always_inline]] inline int access_window(const char* function, const Access& given) {
  const Errc error = try_access(given);
  if (error == Errc::ok) [[likely]]
    return MPI_SUCCESS;
  if (error == Errc::gpu) [[unlikely]]
    return report_status(function, given.window, gpu::status_of(gpu::last_fault));
  // Field by field, so that the short path keeps the arguments in registers.
  return start_access(function, {given.kind,
                                 {given.source.address, given.source.count, given.source.type},
                                 {given.result.address, given.result.count, given.result.type},
                                 given.rank,
                                 given.disp,
                                 given.count,
                                 given.type,
                                 given.window,
                                 given.op,
                                 given.compare});
}

int access_with_request(const char* function, const Access& given, MPI_Request* request) {
  Call call{function};
  Window* window = enter_window(call, given.window);
  if (window == nullptr || !call.check_pointer(request, "request")) return call.error();
  *request = MPI_REQUEST_NULL;
  if (const int error = access_window(function, given); error != MPI_SUCCESS) return error;
  if (given.rank != MPI_PROC_NULL) {
    Window::Target& target = window->target(given.rank);
    if (!target.mapped) {
      Request flushed = target.data.iflush_local();
      add_request(call.communicator(), *request).send = std::move(flushed);
      return MPI_SUCCESS;
    }
    // Programs poll with these, and the wait for a finished request makes no progress.
    if (!check_flush(call, target.data.flush_local())) return call.error();
  }
  *request = finished_send();
  return MPI_SUCCESS;
}

bool is_passive(Epoch epoch) {
  return epoch == Epoch::lock_all || epoch == Epoch::lock || epoch == Epoch::lazy_lock_all;
}

/// For a rank to which the epoch has made no access, if the call is right at all.
[[gnu::noinline]] int flush_unready(const char* function, int rank, MPI_Win win) {
  Call call{function};
  Window* window = enter_window(call, win);
  if (window == nullptr || rank == MPI_PROC_NULL || !check_target_rank(call, rank))
    return call.error();
  if (window->epoch() != Epoch::lock_all && window->epoch() != Epoch::lazy_lock_all)
    return call.fail(MPI_ERR_RMA_SYNC, "this rank has not locked rank {}'s window", rank);
  return check_flush(call, window->sync()) ? MPI_SUCCESS : call.error();
}

template <bool local>
[[gnu::always_inline]] inline int flush_one(const char* function, int rank, MPI_Win win) {
  Window* window = find_window(win);
  Window::Target* target = ready_target(window, rank);
  if (target == nullptr || !is_passive(window->epoch())) [[unlikely]]
    return flush_unready(function, rank, win);
  const Status status = local ? target->data.flush_local() : target->data.flush();
  return status.ok() ? MPI_SUCCESS : report_status(function, win, Status{status});
}

int flush_every(Call call, MPI_Win win, bool local) {
  Window* window = enter_window(call, win);
  if (window == nullptr) return call.error();
  if (!is_passive(window->epoch()))
    return call.fail(MPI_ERR_RMA_SYNC, "this rank has locked no part of the window");
  return check_flush(call, window->flush_all(local)) && check_flush(call, window->sync())
             ? MPI_SUCCESS
             : call.error();
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, types and lists.
#define UNWRAPPED(...) __VA_ARGS__
/// Defines a call and its form with a request.
#define DEFINE_ACCESS(name, request_name, parameters, ...)                        \
  TAGWIRE_MPI(name) parameters { return access_window(__func__, {__VA_ARGS__}); } \
  TAGWIRE_MPI(request_name)(UNWRAPPED parameters, MPI_Request * request) {        \
    return access_with_request(__func__, {__VA_ARGS__}, request);                 \
  }

#define DEFINE_ACCESSES(c, Count)                                                                 \
  DEFINE_ACCESS(MPI_Put##c, MPI_Rput##c,                                                          \
                (const void* origin, Count origin_count, MPI_Datatype origin_type, int rank,      \
                 MPI_Aint disp, Count count, MPI_Datatype type, MPI_Win win),                     \
                Kind::put, {origin, origin_count, origin_type}, {}, rank, disp, count, type, win) \
  DEFINE_ACCESS(MPI_Get##c, MPI_Rget##c,                                                          \
                (void* origin, Count origin_count, MPI_Datatype origin_type, int rank,            \
                 MPI_Aint disp, Count count, MPI_Datatype type, MPI_Win win),                     \
                Kind::get, {}, {origin, origin_count, origin_type}, rank, disp, count, type, win) \
  DEFINE_ACCESS(MPI_Accumulate##c, MPI_Raccumulate##c,                                            \
                (const void* origin, Count origin_count, MPI_Datatype origin_type, int rank,      \
                 MPI_Aint disp, Count count, MPI_Datatype type, MPI_Op op, MPI_Win win),          \
                Kind::accumulate, {origin, origin_count, origin_type}, {}, rank, disp, count,     \
                type, win, op)                                                                    \
  DEFINE_ACCESS(MPI_Get_accumulate##c, MPI_Rget_accumulate##c,                                    \
                (const void* origin, Count origin_count, MPI_Datatype origin_type, void* result,  \
                 Count result_count, MPI_Datatype result_type, int rank, MPI_Aint disp,           \
                 Count count, MPI_Datatype type, MPI_Op op, MPI_Win win),                         \
                Kind::get_accumulate, {origin, origin_count, origin_type},                        \
                {result, result_count, result_type}, rank, disp, count, type, win, op)
// NOLINTEND(bugprone-macro-parentheses)

// The linker then inlines the region's part of these.
extern "C" __attribute__((flatten)) decltype(::MPI_Put) PMPI_Put;
extern "C" __attribute__((flatten)) decltype(::MPI_Get) PMPI_Get;
extern "C" __attribute__((flatten)) decltype(::MPI_Accumulate) PMPI_Accumulate;
extern "C" __attribute__((flatten)) decltype(::MPI_Fetch_and_op) PMPI_Fetch_and_op;
extern "C" __attribute__((flatten)) decltype(::MPI_Win_flush) PMPI_Win_flush;

DEFINE_ACCESSES(, int)
DEFINE_ACCESSES(_c, MPI_Count)

TAGWIRE_MPI(MPI_Fetch_and_op)
(const void* origin, void* result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op,
 MPI_Win win) {
  return access_window(
      __func__,
      {Kind::fetch_and_op, {origin, 1, type}, {result, 1, type}, rank, disp, 1, type, win, op});
}

TAGWIRE_MPI(MPI_Compare_and_swap)
(const void* origin, const void* compare, void* result, MPI_Datatype type, int rank, MPI_Aint disp,
 MPI_Win win) {
  const Access::Buffer source{origin, 1, type};
  const Access::Buffer room{result, 1, type};
  return access_window(__func__, {Kind::compare_and_swap, source, room, rank, disp, 1, type, win,
                                  MPI_OP_NULL, compare});
}

TAGWIRE_MPI(MPI_Win_flush)(int rank, MPI_Win win) { return flush_one<false>(__func__, rank, win); }
TAGWIRE_MPI(MPI_Win_flush_local)(int rank, MPI_Win win) {
  return flush_one<true>(__func__, rank, win);
}
TAGWIRE_MPI(MPI_Win_flush_all)(MPI_Win win) { return flush_every(Call{__func__}, win, false); }
TAGWIRE_MPI(MPI_Win_flush_local_all)(MPI_Win win) { return flush_every(Call{__func__}, win, true); }

// The standard wants a passive-target epoch here, but programs on shared windows do without.
TAGWIRE_MPI(MPI_Win_sync)(MPI_Win win) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  return window != nullptr && check_flush(call, window->sync()) ? MPI_SUCCESS : call.error();
}

}  // namespace tagwire::mpi
