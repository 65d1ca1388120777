// Starting and ending the tool interface, and its categories. It has no enumerations or events.
#include "lib/mpi/tool_interface/tool.hpp"

#include <algorithm>
#include <array>
#include <numeric>

namespace tagwire::mpi {

void tool::offer_text(std::string_view text, char* out, int* length) {
  if (length == nullptr) return;
  if (out != nullptr && *length > 0) {
    text = text.substr(0, *length - 1);
    out[text.copy(out, text.size())] = '\0';
  }
  *length = static_cast<int>(text.size()) + 1;
}

namespace {

struct Category {
  std::string_view name;
  std::string_view description;
  int (*control_variables)();
  int (*performance_variables)();
};

int no_members() { return 0; }

constexpr std::array categories{
    Category{"settings", "The TAGWIRE_ variables.", tool::control_variable_count, no_members},
    Category{"counters", "What the queues count.", no_members, tool::performance_variable_count}};

template <class Body>
int with_category(int index, const Body& body) {
  return tool::call([&] {
    return static_cast<unsigned>(index) < categories.size() ? body(categories.at(index))
                                                            : MPI_T_ERR_INVALID_INDEX;
  });
}

/// A category has all variables of a kind, or none.
int list_members(int count, int room, int* indices) {
  if (room < 0 || (indices == nullptr && room > 0)) return MPI_T_ERR_INVALID;
  std::iota(indices, indices + std::min(count, room), 0);
  return MPI_SUCCESS;
}

int answer(int error) {
  return tool::call([&] { return error; });
}

}  // namespace

TAGWIRE_MPI(MPI_T_init_thread)(int required, int* provided) {
  const std::lock_guard lock{tool::mutex};
  const int error = tool::give(provided, required);
  if (error == MPI_SUCCESS) ++tool::users;
  return error;
}

TAGWIRE_MPI(MPI_T_finalize)() {
  return tool::call([] {
    if (--tool::users > 0) return MPI_SUCCESS;
    tool::free_control_handles();
    tool::free_performance_sessions();
    return MPI_SUCCESS;
  });
}

TAGWIRE_MPI(MPI_T_category_get_num)(int* num_cat) {
  return tool::call([&] { return tool::give(num_cat, categories.size()); });
}

TAGWIRE_MPI(MPI_T_category_changed)(int* update_number) {
  return tool::call([&] { return tool::give(update_number, 0); });
}

TAGWIRE_MPI(MPI_T_category_get_index)(const char* name, int* cat_index) {
  return tool::call([&] {
    if (name == nullptr) return MPI_T_ERR_INVALID;
    const auto* found = std::ranges::find(categories, name, &Category::name);
    return found != categories.end() ? tool::give(cat_index, found - categories.begin())
                                     : MPI_T_ERR_INVALID_NAME;
  });
}

TAGWIRE_MPI(MPI_T_category_get_info)
(int cat_index, char* name, int* name_len, char* desc, int* desc_len, int* num_cvars,
 int* num_pvars, int* num_categories) {
  return with_category(cat_index, [&](const Category& category) {
    tool::offer_text(category.name, name, name_len);
    tool::offer_text(category.description, desc, desc_len);
    tool::offer(num_cvars, category.control_variables());
    tool::offer(num_pvars, category.performance_variables());
    tool::offer(num_categories, 0);
    return MPI_SUCCESS;
  });
}

TAGWIRE_MPI(MPI_T_category_get_cvars)(int cat_index, int len, int* indices) {
  return with_category(cat_index, [&](const Category& it) {
    return list_members(it.control_variables(), len, indices);
  });
}

TAGWIRE_MPI(MPI_T_category_get_pvars)(int cat_index, int len, int* indices) {
  return with_category(cat_index, [&](const Category& it) {
    return list_members(it.performance_variables(), len, indices);
  });
}

TAGWIRE_MPI(MPI_T_category_get_categories)(int cat_index, int len, int* indices) {
  return with_category(cat_index, [&](const Category&) { return list_members(0, len, indices); });
}

TAGWIRE_MPI(MPI_T_category_get_events)(int cat_index, int len, int* indices) {
  return with_category(cat_index, [&](const Category&) { return list_members(0, len, indices); });
}

TAGWIRE_MPI(MPI_T_category_get_num_events)(int cat_index, int* num_events) {
  return with_category(cat_index, [&](const Category&) { return tool::give(num_events, 0); });
}

TAGWIRE_MPI(MPI_T_event_get_num)(int* num_events) {
  return tool::call([&] { return tool::give(num_events, 0); });
}

TAGWIRE_MPI(MPI_T_source_get_num)(int* num_sources) {
  return tool::call([&] { return tool::give(num_sources, 0); });
}

// With no enumeration, event or source, every name, index and handle of one is invalid.
TAGWIRE_MPI(MPI_T_event_get_index)(const char*, int*) { return answer(MPI_T_ERR_INVALID_NAME); }

TAGWIRE_MPI(MPI_T_event_get_info)
(int, char*, int*, int*, MPI_Datatype*, MPI_Aint*, int*, MPI_T_enum*, MPI_Info*, char*, int*,
 int*) {
  return answer(MPI_T_ERR_INVALID_INDEX);
}
TAGWIRE_MPI(MPI_T_event_handle_alloc)(int, void*, MPI_Info, MPI_T_event_registration*) {
  return answer(MPI_T_ERR_INVALID_INDEX);
}
TAGWIRE_MPI(MPI_T_source_get_info)
(int, char*, int*, char*, int*, MPI_T_source_order*, MPI_Count*, MPI_Count*, MPI_Info*) {
  return answer(MPI_T_ERR_INVALID_INDEX);
}
TAGWIRE_MPI(MPI_T_source_get_timestamp)(int, MPI_Count*) { return answer(MPI_T_ERR_INVALID_INDEX); }

#define TAGWIRE_NO_SUCH_HANDLE(name, ...) \
  TAGWIRE_MPI(name)(__VA_ARGS__) { return answer(MPI_T_ERR_INVALID_HANDLE); }
TAGWIRE_NO_SUCH_HANDLE(MPI_T_enum_get_info, MPI_T_enum, int*, char*, int*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_enum_get_item, MPI_T_enum, int, int*, char*, int*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_callback_get_info, MPI_T_event_registration, MPI_T_cb_safety,
                       MPI_Info*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_callback_set_info, MPI_T_event_registration, MPI_T_cb_safety,
                       MPI_Info)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_copy, MPI_T_event_instance, void*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_get_source, MPI_T_event_instance, int*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_get_timestamp, MPI_T_event_instance, MPI_Count*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_handle_free, MPI_T_event_registration, void*,
                       MPI_T_event_free_cb_function*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_handle_get_info, MPI_T_event_registration, MPI_Info*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_handle_set_info, MPI_T_event_registration, MPI_Info)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_read, MPI_T_event_instance, int, void*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_register_callback, MPI_T_event_registration, MPI_T_cb_safety,
                       MPI_Info, void*, MPI_T_event_cb_function*)
TAGWIRE_NO_SUCH_HANDLE(MPI_T_event_set_dropped_handler, MPI_T_event_registration,
                       MPI_T_event_dropped_cb_function*)
#undef TAGWIRE_NO_SUCH_HANDLE

}  // namespace tagwire::mpi
