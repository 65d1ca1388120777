// The settings as control variables. Each is a string, spelt as in the environment.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>

#include "lib/base/settings.hpp"
#include "lib/base/system.hpp"
#include "lib/mpi/tool_interface/tool.hpp"

namespace tagwire::mpi {
namespace {

struct ControlHandle {
  const Setting& setting;
  std::size_t capacity;  ///< With the null byte.
};

/// Never destroyed, since a tool may finish in an exit handler.
std::map<MPI_T_cvar_handle, ControlHandle>& control_handles() {
  static auto* const handles = new std::map<MPI_T_cvar_handle, ControlHandle>;
  return *handles;
}

std::string_view value_of(const Setting& setting) {
  const char* value = std::getenv(std::string{setting.name}.c_str());
  return value != nullptr && *value != '\0' ? value : setting.default_value;
}

template <class Body>
int with_setting(int index, const Body& body) {
  return tool::call([&] {
    return static_cast<unsigned>(index) < all_settings().size() ? body(all_settings()[index])
                                                                : MPI_T_ERR_INVALID_INDEX;
  });
}

template <class Body>
int with_control_handle(MPI_T_cvar_handle handle, const void* buffer, const Body& body) {
  return tool::call([&] {
    const auto found = control_handles().find(handle);
    if (found == control_handles().end()) return MPI_T_ERR_INVALID_HANDLE;
    return buffer != nullptr ? body(found->second) : MPI_T_ERR_INVALID;
  });
}

}  // namespace

int tool::control_variable_count() { return static_cast<int>(all_settings().size()); }
void tool::free_control_handles() { control_handles().clear(); }

TAGWIRE_MPI(MPI_T_cvar_get_num)(int* num_cvar) {
  return tool::call([&] { return tool::give(num_cvar, tool::control_variable_count()); });
}

TAGWIRE_MPI(MPI_T_cvar_get_index)(const char* name, int* cvar_index) {
  return tool::call([&] {
    if (name == nullptr) return MPI_T_ERR_INVALID;
    const auto found = std::ranges::find(all_settings(), name, &Setting::name);
    return found != all_settings().end() ? tool::give(cvar_index, found - all_settings().begin())
                                         : MPI_T_ERR_INVALID_NAME;
  });
}

TAGWIRE_MPI(MPI_T_cvar_get_info)
(int cvar_index, char* name, int* name_len, int* verbosity, MPI_Datatype* datatype,
 MPI_T_enum* enumtype, char* desc, int* desc_len, int* bind, int* scope) {
  return with_setting(cvar_index, [&](const Setting& setting) {
    tool::offer_text(setting.name, name, name_len);
    tool::offer_text(setting.meaning, desc, desc_len);
    tool::offer(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    tool::offer(datatype, MPI_CHAR);
    tool::offer(enumtype, MPI_T_ENUM_NULL);
    tool::offer(bind, MPI_T_BIND_NO_OBJECT);
    tool::offer(scope, MPI_T_SCOPE_ALL);
    return MPI_SUCCESS;
  });
}

TAGWIRE_MPI(MPI_T_cvar_handle_alloc)
(int cvar_index, void* /*obj_handle*/, MPI_T_cvar_handle* handle, int* count) {
  return with_setting(cvar_index, [&](const Setting& setting) {
    if (handle == nullptr || count == nullptr) return MPI_T_ERR_INVALID;
    const std::size_t capacity = std::max<std::size_t>(256, value_of(setting).size() + 1);
    *handle = tool::new_handle<MPI_T_cvar_handle>();
    *count = static_cast<int>(capacity);
    control_handles().emplace(*handle, ControlHandle{setting, capacity});
    return MPI_SUCCESS;
  });
}

TAGWIRE_MPI(MPI_T_cvar_handle_free)(MPI_T_cvar_handle* handle) {
  return tool::call([&] {
    if (handle == nullptr) return MPI_T_ERR_INVALID;
    return control_handles().erase(*handle) > 0 ? tool::give(handle, MPI_T_CVAR_HANDLE_NULL)
                                                : MPI_T_ERR_INVALID_HANDLE;
  });
}

TAGWIRE_MPI(MPI_T_cvar_read)(MPI_T_cvar_handle handle, void* buf) {
  return with_control_handle(handle, buf, [&](const ControlHandle& variable) {
    int room = static_cast<int>(variable.capacity);
    tool::offer_text(value_of(variable.setting), static_cast<char*>(buf), &room);
    return MPI_SUCCESS;
  });
}

// Queues read the environment once, when the job is joined.
TAGWIRE_MPI(MPI_T_cvar_write)(MPI_T_cvar_handle handle, const void* buf) {
  return with_control_handle(handle, buf, [&](const ControlHandle& variable) {
    if (!runtime.vcis.empty()) return MPI_T_ERR_CVAR_SET_NEVER;
    const auto* text = static_cast<const char*>(buf);
    if (strnlen(text, variable.capacity) == variable.capacity) return MPI_T_ERR_INVALID;
    const std::string name{variable.setting.name};
    const std::string assignment = name + '=' + text;
    try {
      Settings::from(std::array{std::string_view{assignment}});
    } catch (const Error& error) {
      warn(error.what());  // The error code cannot say what was expected.
      return MPI_T_ERR_INVALID;
    }
    return setenv(name.c_str(), text, 1) == 0 ? MPI_SUCCESS : MPI_T_ERR_MEMORY;
  });
}

}  // namespace tagwire::mpi
