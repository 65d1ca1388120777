#include "lib/mpi/environment/error_class.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "lib/mpi/call.hpp"
#include "lib/mpi/text.hpp"

namespace tagwire::mpi {
namespace {

struct ErrorClass {
  std::string_view name;
  std::string_view meaning;
};

/// By value.
constexpr std::array<ErrorClass, MPI_ERR_ABI + 1> error_classes{{
    {"MPI_SUCCESS", "no error"},
    {"MPI_ERR_BUFFER", "invalid buffer"},
    {"MPI_ERR_COUNT", "invalid count"},
    {"MPI_ERR_TYPE", "invalid datatype"},
    {"MPI_ERR_TAG", "invalid tag"},
    {"MPI_ERR_COMM", "invalid communicator"},
    {"MPI_ERR_RANK", "invalid rank"},
    {"MPI_ERR_REQUEST", "invalid request"},
    {"MPI_ERR_ROOT", "invalid root"},
    {"MPI_ERR_GROUP", "invalid group"},
    {"MPI_ERR_OP", "invalid operation"},
    {"MPI_ERR_TOPOLOGY", "invalid topology"},
    {"MPI_ERR_DIMS", "invalid dimensions"},
    {"MPI_ERR_ARG", "invalid argument"},
    {"MPI_ERR_UNKNOWN", "unknown error"},
    {"MPI_ERR_TRUNCATE", "message truncated"},
    {"MPI_ERR_OTHER", "error of no other class"},
    {"MPI_ERR_INTERN", "internal error"},
    {"MPI_ERR_PENDING", "the request has not completed"},
    {"MPI_ERR_IN_STATUS", "the statuses hold the errors"},
    {"MPI_ERR_ACCESS", "permission denied"},
    {"MPI_ERR_AMODE", "invalid file mode"},
    {"MPI_ERR_ASSERT", "invalid assertion"},
    {"MPI_ERR_BAD_FILE", "invalid file name"},
    {"MPI_ERR_BASE", "invalid base address"},
    {"MPI_ERR_CONVERSION", "a data conversion failed"},
    {"MPI_ERR_DISP", "invalid displacement"},
    {"MPI_ERR_DUP_DATAREP", "the data representation already exists"},
    {"MPI_ERR_FILE_EXISTS", "the file already exists"},
    {"MPI_ERR_FILE_IN_USE", "the file is in use"},
    {"MPI_ERR_FILE", "invalid file handle"},
    {"MPI_ERR_INFO_KEY", "invalid info key"},
    {"MPI_ERR_INFO_NOKEY", "no such info key"},
    {"MPI_ERR_INFO_VALUE", "invalid info value"},
    {"MPI_ERR_INFO", "invalid info object"},
    {"MPI_ERR_IO", "input or output failed"},
    {"MPI_ERR_KEYVAL", "invalid attribute key"},
    {"MPI_ERR_LOCKTYPE", "invalid lock type"},
    {"MPI_ERR_NAME", "no such service name"},
    {"MPI_ERR_NO_MEM", "out of memory"},
    {"MPI_ERR_NOT_SAME", "the ranks gave different arguments"},
    {"MPI_ERR_NO_SPACE", "out of disk space"},
    {"MPI_ERR_NO_SUCH_FILE", "no such file"},
    {"MPI_ERR_PORT", "invalid port name"},
    {"MPI_ERR_QUOTA", "quota exceeded"},
    {"MPI_ERR_READ_ONLY", "the file is read-only"},
    {"MPI_ERR_RMA_ATTACH", "the memory cannot be attached"},
    {"MPI_ERR_RMA_CONFLICT", "conflicting accesses to a window"},
    {"MPI_ERR_RMA_RANGE", "access outside the window"},
    {"MPI_ERR_RMA_SHARED", "the memory cannot be shared"},
    {"MPI_ERR_RMA_SYNC", "wrong synchronization of a window"},
    {"MPI_ERR_SERVICE", "invalid service name"},
    {"MPI_ERR_SIZE", "invalid size"},
    {"MPI_ERR_SPAWN", "processes could not be started"},
    {"MPI_ERR_UNSUPPORTED_DATAREP", "unsupported data representation"},
    {"MPI_ERR_UNSUPPORTED_OPERATION", "unsupported operation"},
    {"MPI_ERR_WIN", "invalid window"},
    {"MPI_ERR_RMA_FLAVOR", "wrong kind of window"},
    {"MPI_ERR_PROC_ABORTED", "a peer has failed"},
    {"MPI_ERR_VALUE_TOO_LARGE", "the value does not fit"},
    {"MPI_ERR_SESSION", "invalid session"},
    {"MPI_ERR_ERRHANDLER", "invalid error handler"},
    {"MPI_ERR_ABI", "mismatch of ABIs"},
}};

/// The same from MPI_T_ERR_CANNOT_INIT on.
constexpr std::array<ErrorClass, MPI_T_ERR_PVAR_NO_ATOMIC - MPI_T_ERR_CANNOT_INIT + 1> tool_classes{
    {
        {"MPI_T_ERR_CANNOT_INIT", "the tool interface cannot start"},
        {"MPI_T_ERR_NOT_ACCESSIBLE", "not accessible"},
        {"MPI_T_ERR_NOT_INITIALIZED", "the tool interface has not been started"},
        {"MPI_T_ERR_NOT_SUPPORTED", "not supported"},
        {"MPI_T_ERR_MEMORY", "out of memory"},
        {"MPI_T_ERR_INVALID", "invalid argument"},
        {"MPI_T_ERR_INVALID_INDEX", "invalid index"},
        {"MPI_T_ERR_INVALID_ITEM", "invalid item"},
        {"MPI_T_ERR_INVALID_SESSION", "invalid session"},
        {"MPI_T_ERR_INVALID_HANDLE", "invalid handle"},
        {"MPI_T_ERR_INVALID_NAME", "no such name"},
        {"MPI_T_ERR_OUT_OF_HANDLES", "out of handles"},
        {"MPI_T_ERR_OUT_OF_SESSIONS", "out of sessions"},
        {"MPI_T_ERR_CVAR_SET_NOT_NOW", "the variable cannot be set now"},
        {"MPI_T_ERR_CVAR_SET_NEVER", "the variable can no longer be set"},
        {"MPI_T_ERR_PVAR_NO_WRITE", "the variable cannot be written"},
        {"MPI_T_ERR_PVAR_NO_STARTSTOP", "the variable cannot be started or stopped"},
        {"MPI_T_ERR_PVAR_NO_ATOMIC", "the variable cannot be read and reset at once"},
    }};

/// Its name is empty if there is no such class.
ErrorClass class_numbered(int value) {
  if (value == MPIX_ERR_REVOKED) return {"MPIX_ERR_REVOKED", "the communicator has been revoked"};
  if (value == MPIX_ERR_PROC_FAILED_PENDING) {
    return {"MPIX_ERR_PROC_FAILED_PENDING", "a peer has failed, and the request is still active"};
  }
  if (value >= MPI_T_ERR_CANNOT_INIT && value <= MPI_T_ERR_PVAR_NO_ATOMIC) {
    return tool_classes[value - MPI_T_ERR_CANNOT_INIT];
  }
  return static_cast<std::size_t>(value) < error_classes.size() ? error_classes[value]
                                                                : ErrorClass{};
}

thread_local std::map<int, std::string> latest_messages;

struct Added {
  int error_class;
  std::string text{};
};

/// By code. Under the Guard, and never destroyed.
std::map<int, Added>& added() {
  static auto& codes = *new std::map<int, Added>;
  return codes;
}

Added* find_added(int code) {
  const Guard guard;
  const auto found = added().find(code);
  return found != added().end() ? &found->second : nullptr;
}

/// Null after raising an error.
Added* check_added(Call& call, int code) {
  Added* found = find_added(code);
  if (found == nullptr)
    call.fail(MPI_ERR_ARG, "{} is no error code that the program has added", code);
  return found;
}

int add_code(Call& call, std::optional<int> error_class, int* code) {
  if (!call.check_pointer(code, "the result")) return call.error();
  const Guard guard;
  *code = ++last_error_code;
  added().emplace(*code, Added{error_class.value_or(*code)});
  return MPI_SUCCESS;
}

int remove_code(Call call, int code) {
  const Added* found = check_added(call, code);
  if (found == nullptr) return call.error();
  if (!found->text.empty()) return call.fail(MPI_ERR_ARG, "{} still has a string", code);
  const auto in_class = [&](const auto& it) {
    return it.second.error_class == code && it.first != code;
  };
  if (const Guard guard; std::ranges::none_of(added(), in_class)) {
    added().erase(code);
    return MPI_SUCCESS;
  }
  return call.fail(MPI_ERR_ARG, "class {} still has codes", code);
}

bool check_code(Call& call, int code) {
  return !error_class_name(code).empty() || call.reject(MPI_ERR_ARG, "{} is no error code", code);
}

}  // namespace

std::string_view error_class_name(int error_class) { return class_numbered(error_class).name; }

void remember_error(int error_class, const std::string& message) {
  latest_messages[error_class] = message;
}

int error_class_of(Errc error) {
  switch (error) {
    case Errc::ok:
    case Errc::cancelled: return MPI_SUCCESS;
    case Errc::truncated: return MPI_ERR_TRUNCATE;
    case Errc::bad_rank: return MPI_ERR_RANK;
    case Errc::bad_argument: return MPI_ERR_ARG;
    case Errc::peer_failed: return MPI_ERR_PROC_ABORTED;
    case Errc::revoked: return MPIX_ERR_REVOKED;
    case Errc::overflow: return MPI_ERR_NO_MEM;
    case Errc::out_of_range: return MPI_ERR_RMA_RANGE;
    default: return MPI_ERR_OTHER;
  }
}

TAGWIRE_MPI(MPI_Error_class)(int errorcode, int* errorclass) {
  Call call{__func__};
  if (const Added* code = find_added(errorcode))
    return call.give(errorclass, code->error_class, "errorclass");
  return check_code(call, errorcode) ? call.give(errorclass, errorcode, "errorclass")
                                     : call.error();
}

TAGWIRE_MPI(MPI_Add_error_class)(int* errorclass) {
  Call call{__func__};
  return add_code(call, std::nullopt, errorclass);
}

TAGWIRE_MPI(MPI_Add_error_code)(int errorclass, int* errorcode) {
  Call call{__func__};
  return find_added(errorclass) != nullptr || check_code(call, errorclass)
             ? add_code(call, errorclass, errorcode)
             : call.error();
}

TAGWIRE_MPI(MPI_Add_error_string)(int errorcode, const char* string) {
  Call call{__func__};
  Added* code = check_added(call, errorcode);
  if (code != nullptr && call.check_pointer(string, "string")) code->text = string;
  return call.error();
}

TAGWIRE_MPI(MPI_Remove_error_class)(int errorclass) {
  return remove_code(Call{__func__}, errorclass);
}
TAGWIRE_MPI(MPI_Remove_error_code)(int errorcode) { return remove_code(Call{__func__}, errorcode); }

TAGWIRE_MPI(MPI_Remove_error_string)(int errorcode) {
  Call call{__func__};
  if (Added* code = check_added(call, errorcode)) code->text.clear();
  return call.error();
}

TAGWIRE_MPI(MPI_Error_string)(int errorcode, char* string, int* resultlen) {
  Call call{__func__};
  if (const Added* code = find_added(errorcode))
    return return_text(call, code->text, string, MPI_MAX_ERROR_STRING, resultlen);
  if (!check_code(call, errorcode)) return call.error();
  const auto [name, meaning] = class_numbered(errorcode);
  std::string text = fmt::format("{}: {}", name, meaning);
  if (const auto latest = latest_messages.find(errorcode); latest != latest_messages.end()) {
    text += fmt::format(" (latest: {})", latest->second);
  }
  return return_text(call, text, string, MPI_MAX_ERROR_STRING, resultlen);
}

}  // namespace tagwire::mpi
