// Windows once they exist, but for their epochs and accesses. creation.cpp makes them.
#include "lib/mpi/windows/window.hpp"

#include <algorithm>

#include "lib/api/brief_key.hpp"
#include "lib/mpi/communicators/group.hpp"
#include "lib/mpi/environment/memory_kinds.hpp"
#include "lib/mpi/numbers.hpp"
#include "lib/mpi/text.hpp"
#include "lib/mpi/windows/window_lock.hpp"

namespace tagwire::mpi {
namespace {

/// Null unless the key is predefined. MPI_WIN_BASE is not among these, since its value may be null.
void* predefined_attribute(Window& window, int key) {
  static int model = MPI_WIN_UNIFIED;
  switch (key) {
    case MPI_WIN_SIZE: return &window.size;
    case MPI_WIN_DISP_UNIT: return &window.disp_unit;
    case MPI_WIN_CREATE_FLAVOR: return &window.flavor;
    case MPI_WIN_MODEL: return &model;
    default: return nullptr;
  }
}

Window* enter_dynamic(Call& call, MPI_Win handle) {
  Window* window = enter_window(call, handle);
  if (window == nullptr || window->flavor == MPI_WIN_FLAVOR_DYNAMIC) return window;
  call.fail(MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_create_dynamic");
  return nullptr;
}

/// Null unless loads and stores reach it.
std::byte* address_of_part(const Window& window, int rank) {
  if (!window.addresses.empty()) return window.addresses[rank];
  const Window::Target* target = window.find_target(rank);
  return target != nullptr && target->mapped ? target->data.mapped() : nullptr;
}

template <class Unit>
int shared_query(Call call, MPI_Win win, int rank, MPI_Aint* size, Unit* disp_unit, void* baseptr) {
  const Window* window = enter_window(call, win);
  if (window == nullptr || !call.check_pointer(size, "size") ||
      !call.check_pointer(disp_unit, "disp_unit") || !call.check_pointer(baseptr, "baseptr")) {
    return call.error();
  }
  if (window->flavor == MPI_WIN_FLAVOR_DYNAMIC)
    return call.fail(MPI_ERR_RMA_FLAVOR, "a dynamic window has no memory to share");
  if (rank == MPI_PROC_NULL) {
    const auto first = std::ranges::find_if(window->shapes, std::identity{}, &Window::Shape::size);
    rank = first != window->shapes.end() ? static_cast<int>(first - window->shapes.begin()) : 0;
  } else if (!check_target_rank(call, rank)) {
    return call.error();
  }
  std::byte* address = address_of_part(*window, rank);
  *static_cast<void**>(baseptr) = address;
  *size = address != nullptr ? static_cast<MPI_Aint>(window->shape_of(rank).size) : 0;
  *disp_unit = narrowed<Unit>(window->shape_of(rank).disp_unit);
  return MPI_SUCCESS;
}

}  // namespace

Window::Target& Window::make_target(int rank) {
  const Lock held{*this};
  if (Target* found = find_target(rank)) return *found;
  Target& made = made_targets.emplace_back();
  made.size = flavor == MPI_WIN_FLAVOR_DYNAMIC ? INT64_MAX : shape_of(rank).size;
  made.disp_unit = shape_of(rank).disp_unit;
  targets[rank].store(&made, std::memory_order_release);
  return made;
}

bool Window::open_first(Call& call, int rank) {
  try {
    Target& target = this->target(rank);
    const Lock held{*this};
    if (target.is_open()) return true;
    const auto reach = [&](std::uint64_t key, std::uint64_t its_size) {
      return RemoteRegion{queue(),
                          detail::full_key(control, communicator->queue_rank(rank), key, its_size)};
    };
    target.control = reach(keys[rank].control, WindowLock::control_size(communicator->size()));
    target.data =
        reach(keys[rank].data, flavor == MPI_WIN_FLAVOR_DYNAMIC ? UINT64_MAX : target.size);
    target.opened.store(true, std::memory_order_release);
    return true;
  } catch (const Error& error) {
    return call.reject(error_class_of(error.code()), "cannot open rank {}'s window: {}", rank,
                       error.what());
  }
}

void Window::note_unflushed(Target& target) {
  const Lock held{*this};
  if (!target.listed) unflushed.push_back(&target);
  target.listed = true;
  ++target.started;
}

// A target stays listed until its flush has ended, since another thread's flush must not miss it.
Status Window::flush_all(bool local) {
  struct Flush {
    Target* target;
    std::uint64_t started;
    Request request{};
  };
  std::vector<Flush> flushes;
  {
    const Lock held{*this};
    if (unflushed.empty()) return {};
    flushes.reserve(unflushed.size());
    for (Target* target : unflushed) flushes.push_back({target, target->started});
  }
  for (Flush& it : std::span{flushes}.subspan(1))
    it.request = local ? it.target->data.iflush_local() : it.target->data.iflush();
  RemoteRegion& first = flushes.front().target->data;
  Status failure = local ? first.flush_local() : first.flush();
  for (Flush& it : std::span{flushes}.subspan(1)) {
    const Status status = queue().wait(it.request);
    if (failure.ok()) failure = status;
  }
  if (local) return failure;
  const Lock held{*this};
  for (const Flush& it : flushes) {
    if (it.target->started == it.started) it.target->listed = false;
  }
  std::erase_if(unflushed, [](const Target* it) { return !it->listed; });
  return failure;
}

Window* enter_window(Call& call, MPI_Win handle) {
  if (!call.enter()) return nullptr;
  Window* window = find_window(handle);
  if (window != nullptr) {
    call.set_communicator(window->communicator.get());
  } else {
    call.reject_handle(MPI_ERR_WIN, "window", bits_of(handle));
  }
  return window;
}

int report_no_memory(const char* function, MPI_Win win) {
  const Window* window = find_window(win);
  return report_no_memory(function, window != nullptr ? window->communicator.get() : nullptr);
}

bool check_target_rank(Call& call, int rank) {
  return call.communicator().has_rank(rank) ||
         call.reject(MPI_ERR_RANK, "target rank {} is not in the window, which has {} ranks", rank,
                     call.communicator().size());
}

bool check_flush(Call& call, const Status& status) {
  if (status.error != Errc::out_of_range) return call.check(status);
  return call.reject(MPI_ERR_RMA_RANGE,
                     "an access of {} bytes at offset {} lay outside the memory that {} "
                     "has attached to the window",
                     status.length, static_cast<std::uint64_t>(status.tag),
                     std::string_view{name_of_process(status.source)});
}

void adopt_window_hints(Window& window, const Info& hints) {
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 6> defaults{{
      {"no_locks", "false"},
      {"accumulate_ordering", "rar,raw,war,waw"},
      {"accumulate_ops", "same_op_no_op"},
      {"mpi_accumulate_granularity", "0"},
      {"same_size", "false"},
      {"same_disp_unit", "false"},
  }};
  Info& kept = window.communicator->hints;
  adopt_asserted_kinds(kept, hints);
  for (const auto& [key, value] : defaults) {
    if (const std::string* given = hints.find(key)) {
      kept.set(key, *given);
    } else if (kept.find(key) == nullptr) {
      kept.set(key, value);
    }
  }
}

TAGWIRE_MPI(MPI_Win_attach)(MPI_Win win, void* base, MPI_Aint size) {
  Call call{__func__};
  Window* window = enter_dynamic(call, win);
  if (window == nullptr) return call.error();
  if (size < 0) return call.fail(MPI_ERR_SIZE, "size {} is negative", size);
  if (size > 0 && !call.check_pointer(base, "base")) return call.error();
  if (window->data.attach(base, size)) return MPI_SUCCESS;
  return call.fail(MPI_ERR_RMA_ATTACH, "the {} bytes at {} overlap memory that is attached", size,
                   base);
}

TAGWIRE_MPI(MPI_Win_detach)(MPI_Win win, const void* base) {
  Call call{__func__};
  Window* window = enter_dynamic(call, win);
  if (window == nullptr || window->data.detach(base)) return call.error();
  return call.fail(MPI_ERR_RMA_ATTACH, "no attached memory starts at {}", base);
}

TAGWIRE_MPI(MPI_Win_shared_query)
(MPI_Win win, int rank, MPI_Aint* size, int* disp_unit, void* baseptr) {
  return shared_query(Call{__func__}, win, rank, size, disp_unit, baseptr);
}

TAGWIRE_MPI(MPI_Win_shared_query_c)
(MPI_Win win, int rank, MPI_Aint* size, MPI_Aint* disp_unit, void* baseptr) {
  return shared_query(Call{__func__}, win, rank, size, disp_unit, baseptr);
}

TAGWIRE_MPI(MPI_Win_get_group)(MPI_Win win, MPI_Group* group) {
  Call call{__func__};
  if (enter_window(call, win) == nullptr) return call.error();
  return give_group(call, {call.communicator().own_group(), call.communicator().session}, group);
}

TAGWIRE_MPI(MPI_Win_set_name)(MPI_Win win, const char* win_name) {
  Call call{__func__};
  if (enter_window(call, win) != nullptr && call.check_pointer(win_name, "win_name"))
    call.communicator().name = as_name(win_name);
  return call.error();
}

TAGWIRE_MPI(MPI_Win_get_name)(MPI_Win win, char* win_name, int* resultlen) {
  Call call{__func__};
  if (win != MPI_WIN_NULL && enter_window(call, win) == nullptr) return call.error();
  return return_text(call, win == MPI_WIN_NULL ? "MPI_WIN_NULL" : call.communicator().name,
                     win_name, MPI_MAX_OBJECT_NAME, resultlen);
}

TAGWIRE_MPI(MPI_Win_set_info)(MPI_Win win, MPI_Info info) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  if (Info hints; window != nullptr && check_hints(call, info, hints))
    adopt_window_hints(*window, hints);
  return call.error();
}

TAGWIRE_MPI(MPI_Win_get_info)(MPI_Win win, MPI_Info* info_used) {
  Call call{__func__};
  if (enter_window(call, win) == nullptr) return call.error();
  const Communicator& it = call.communicator();
  return give_info(call, with_memory_kinds(it.hints, it.session), info_used);
}

TAGWIRE_MPI(MPI_Win_set_attr)(MPI_Win win, int keyval, void* value) {
  Call call{__func__};
  if (enter_window(call, win) != nullptr)
    call.communicator().attributes.set(call, win, keyval, value);
  return call.error();
}

TAGWIRE_MPI(MPI_Win_get_attr)(MPI_Win win, int keyval, void* value, int* flag) {
  Call call{__func__};
  Window* window = enter_window(call, win);
  if (window == nullptr) return call.error();
  void* predefined = predefined_attribute(*window, keyval);
  if (predefined == nullptr && keyval != MPI_WIN_BASE) {
    call.communicator().attributes.get(call, keyval, value, flag);
  } else if (call.check_pointer(value, "attribute_val") && call.check_pointer(flag, "flag")) {
    *static_cast<void**>(value) = predefined != nullptr ? predefined : window->base;
    *flag = 1;
  }
  return call.error();
}

TAGWIRE_MPI(MPI_Win_delete_attr)(MPI_Win win, int keyval) {
  Call call{__func__};
  if (enter_window(call, win) != nullptr) call.communicator().attributes.erase(call, win, keyval);
  return call.error();
}

}  // namespace tagwire::mpi
