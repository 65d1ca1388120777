#include "lib/mpi/environment/info.hpp"

#include <algorithm>
#include <cstring>

#include "lib/mpi/environment/memory_kinds.hpp"
#include "lib/mpi/text.hpp"

namespace tagwire::mpi {
namespace {

Info& environment_info() {
  static auto& info =
      *new Info{with_memory_kinds({{{"command", program_invocation_name}}}, MPI_SESSION_NULL)};
  return info;
}

Info* find_info(MPI_Info handle) {
  return handle == MPI_INFO_ENV ? &environment_info() : infos.find(handle);
}

/// Null after raising an error. Use the result under the Guard.
Info* check_info(Call& call, MPI_Info handle) {
  Info* info = find_info(handle);
  if (info == nullptr) call.reject_handle(MPI_ERR_INFO, "info", bits_of(handle));
  return info;
}

Info* check_info(Call& call, MPI_Info handle, const char* key) {
  Info* info = check_info(call, handle);
  const bool fits = key != nullptr && *key != '\0' && std::strlen(key) < MPI_MAX_INFO_KEY;
  if (info == nullptr || fits) return info;
  call.fail(MPI_ERR_INFO_KEY, "key must have from 1 to {} characters", MPI_MAX_INFO_KEY - 1);
  return nullptr;
}

/// Stores as much as fits in `capacity` bytes. Returns the value's length, or -1.
int read_value(Call& call, MPI_Info handle, const char* key, char* out, int capacity, int* flag) {
  const Info* info = check_info(call, handle, key);
  if (info == nullptr || !call.check_pointer(flag, "flag") ||
      !call.check_array(out, capacity, "value"))
    return -1;
  const Guard guard;
  const std::string* value = info->find(key);
  *flag = value != nullptr;
  if (value == nullptr) return -1;
  if (capacity > 0) out[value->copy(out, capacity - 1)] = '\0';
  return static_cast<int>(value->size());
}

}  // namespace

void Info::set(std::string_view key, std::string_view value) {
  for (auto& entry : entries) {
    if (entry.first != key) continue;
    entry.second = value;
    return;
  }
  entries.emplace_back(key, value);
}

const std::string* Info::find(std::string_view key) const {
  const auto found = std::ranges::find_if(entries, [&](const auto& it) { return it.first == key; });
  return found != entries.end() ? &found->second : nullptr;
}

bool check_hints(Call& call, MPI_Info handle, Info& hints) {
  if (handle == MPI_INFO_NULL) return true;
  const Info* info = check_info(call, handle);
  const Guard guard;
  if (info != nullptr) hints = *info;
  return info != nullptr;
}

std::optional<Info> find_hints(MPI_Info handle) {
  if (handle == MPI_INFO_NULL) return Info{};
  const Info* info = find_info(handle);
  const Guard guard;
  return info != nullptr ? std::optional{*info} : std::nullopt;
}

int give_info(Call& call, Info info, MPI_Info* handle) {
  if (call.check_pointer(handle, "info")) *handle = infos.add(Guard{}, std::move(info)).handle;
  return call.error();
}

TAGWIRE_MPI(MPI_Info_create)(MPI_Info* info) {
  Call call{__func__};
  return give_info(call, {}, info);
}

TAGWIRE_MPI(MPI_Info_create_env)(int /*argc*/, char** /*argv*/, MPI_Info* info) {
  Call call{__func__};
  return give_info(call, environment_info(), info);
}

TAGWIRE_MPI(MPI_Info_dup)(MPI_Info info, MPI_Info* newinfo) {
  Call call{__func__};
  Info copy;
  return check_info(call, info) != nullptr && check_hints(call, info, copy)
             ? give_info(call, copy, newinfo)
             : call.error();
}

TAGWIRE_MPI(MPI_Info_free)(MPI_Info* info) {
  Call call{__func__};
  if (!call.check_pointer(info, "info") || check_info(call, *info) == nullptr) return call.error();
  if (*info == MPI_INFO_ENV) return call.fail(MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
  infos.remove(Guard{}, std::exchange(*info, MPI_INFO_NULL));
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Info_set)(MPI_Info info, const char* key, const char* value) {
  Call call{__func__};
  Info* it = check_info(call, info, key);
  if (it == nullptr) return call.error();
  if (value == nullptr || std::strlen(value) > MPI_MAX_INFO_VAL) {
    return call.fail(MPI_ERR_INFO_VALUE, "value must have at most {} characters", MPI_MAX_INFO_VAL);
  }
  const Guard guard;
  it->set(key, value);
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Info_delete)(MPI_Info info, const char* key) {
  Call call{__func__};
  Info* it = check_info(call, info, key);
  if (it == nullptr) return call.error();
  if (const Guard guard;
      std::erase_if(it->entries, [&](auto& entry) { return entry.first == key; }) > 0) {
    return MPI_SUCCESS;
  }
  return call.fail(MPI_ERR_INFO_NOKEY, "there is no key '{}'", key);
}

TAGWIRE_MPI(MPI_Info_get)(MPI_Info info, const char* key, int valuelen, char* value, int* flag) {
  Call call{__func__};
  read_value(call, info, key, value, std::min(valuelen, MPI_MAX_INFO_VAL) + 1, flag);
  return call.error();
}

TAGWIRE_MPI(MPI_Info_get_string)
(MPI_Info info, const char* key, int* buflen, char* value, int* flag) {
  Call call{__func__};
  if (!call.check_pointer(buflen, "buflen")) return call.error();
  if (const int length = read_value(call, info, key, value, *buflen, flag); length >= 0)
    *buflen = length + 1;
  return call.error();
}

TAGWIRE_MPI(MPI_Info_get_valuelen)(MPI_Info info, const char* key, int* valuelen, int* flag) {
  Call call{__func__};
  const int length = read_value(call, info, key, nullptr, 0, flag);
  return length >= 0 ? call.give(valuelen, length, "valuelen") : call.error();
}

TAGWIRE_MPI(MPI_Info_get_nkeys)(MPI_Info info, int* nkeys) {
  Call call{__func__};
  const Info* it = check_info(call, info);
  return it != nullptr ? call.give(nkeys, static_cast<int>(it->entries.size()), "nkeys")
                       : call.error();
}

TAGWIRE_MPI(MPI_Info_get_nthkey)(MPI_Info info, int n, char* key) {
  Call call{__func__};
  const Info* it = check_info(call, info);
  if (it == nullptr) return call.error();
  if (n < 0 || n >= std::ssize(it->entries))
    return call.fail(MPI_ERR_ARG, "there is no key number {}", n);
  int length = 0;
  return return_text(call, it->entries[n].first, key, MPI_MAX_INFO_KEY, &length);
}

}  // namespace tagwire::mpi
