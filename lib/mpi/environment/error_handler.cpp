#include "lib/mpi/environment/error_handler.hpp"

#include <optional>
#include <tuple>

#include "lib/mpi/environment/error_class.hpp"
#include "lib/mpi/environment/session.hpp"
#include "lib/mpi/files/file.hpp"
#include "lib/mpi/windows/window.hpp"

namespace tagwire::mpi {
namespace {

/// MPI-4 moved errors that concern no communicator from MPI_COMM_WORLD to MPI_COMM_SELF. Older
/// programs set only the former's handler, so it serves until the latter is given one.
constinit bool self_has_handler = false;

constinit thread_local std::optional<std::pair<MPI_Errhandler, MPI_Comm>> given_handler;

void retain(const Guard& /*held*/, MPI_Errhandler handle) {
  if (UserHandler* handler = user_handlers.find(handle)) ++handler->references;
}

void release(const Guard& held, MPI_Errhandler handle) {
  UserHandler* handler = user_handlers.find(handle);
  if (handler != nullptr && --handler->references == 0) user_handlers.remove(held, handle);
}

bool returns(MPI_Errhandler handle) {
  return handle == MPI_ERRORS_RETURN || bits_of(handle) == errors_return_twin;
}

bool is_builtin(MPI_Errhandler handle) {
  return handle == MPI_ERRORS_ARE_FATAL || handle == MPI_ERRORS_ABORT || returns(handle);
}

bool check_handler(Call& call, MPI_Errhandler handle) {
  return is_builtin(handle) || user_handlers.find(handle) != nullptr ||
         call.reject_handle(MPI_ERR_ERRHANDLER, "error handler", bits_of(handle));
}

template <class Handle>
int create_handler(const char* name, void (*function)(Handle*, int*, ...), HandlerKind kind,
                   MPI_Errhandler* errhandler) {
  const auto by_address = [function](std::uintptr_t owner, int code) {
    auto handle = handle_from<Handle>(owner);
    function(&handle, &code);
  };
  return tagwire_mpi_create_errhandler(
      name, function != nullptr ? HandlerFunction{by_address} : nullptr, kind, errhandler);
}

int give_handler(Call& call, MPI_Errhandler* errhandler) {
  if (!call.check_pointer(errhandler, "errhandler")) return call.error();
  const Guard guard;
  *errhandler = call.communicator().error_handler;
  retain(guard, *errhandler);
  return MPI_SUCCESS;
}

}  // namespace

int tagwire_mpi_create_errhandler(const char* name, HandlerFunction function, HandlerKind kind,
                                  MPI_Errhandler* errhandler) {
  Call call{name};
  if (call.check_pointer(function ? &function : nullptr, "the function") &&
      call.check_pointer(errhandler, "errhandler")) {
    const auto shared = std::make_shared<HandlerFunction>(std::move(function));
    *errhandler = user_handlers.add(Guard{}, shared, kind).handle;
  }
  return call.error();
}

void assign(const Guard& held, MPI_Errhandler& place, MPI_Errhandler handler) {
  retain(held, handler);
  release(held, std::exchange(place, handler));
}

GivenHandler::GivenHandler(MPI_Errhandler handle, std::uintptr_t null_handle) {
  const UserHandler* user = user_handlers.find(handle);
  if (user != nullptr ? user->kind == HandlerKind::communicator : is_builtin(handle))
    given_handler.emplace(handle, handle_from<MPI_Comm>(null_handle));
}

GivenHandler::~GivenHandler() { given_handler.reset(); }

void raise_error(const Communicator* communicator, int error_class, const std::string& message) {
  MPI_Errhandler handler = MPI_ERRORS_ARE_FATAL;
  std::shared_ptr<const HandlerFunction> function;
  MPI_Comm comm = MPI_COMM_NULL;
  {
    const Guard guard;
    if (communicator == nullptr && given_handler) {
      std::tie(handler, comm) = *given_handler;
      given_handler.reset();
    } else if (communicator == nullptr) {
      communicator = self_has_handler ? self : world;
    }
    if (communicator != nullptr) {
      handler = communicator->error_handler;
      comm = communicator->handle;
    }
    if (const UserHandler* user = user_handlers.find(handler)) function = user->function;
  }
  remember_error(error_class, message);
  if (function) {
    (*function)(bits_of(comm), error_class);
  } else if (!returns(handler)) {
    const std::string_view name = error_class_name(error_class);
    abort_job(error_class, name.empty() ? message : fmt::format("{} ({})", message, name));
  }
}

bool set_handler(Call& call, Communicator& owner, MPI_Errhandler handle, HandlerKind kind) {
  if (!check_handler(call, handle)) return false;
  const UserHandler* user = user_handlers.find(handle);
  if (user != nullptr && user->kind != kind) {
    const HandlerKind named = kind != HandlerKind::communicator ? kind : user->kind;
    return call.reject(MPI_ERR_ERRHANDLER, "the error handler was {}made for {}",
                       named == kind ? "not " : "",
                       named == HandlerKind::file ? "files" : "windows");
  }
  const Guard guard;
  assign(guard, owner.error_handler, handle);
  self_has_handler |= &owner == self;
  return true;
}

TAGWIRE_MPI(MPI_Errhandler_free)(MPI_Errhandler* errhandler) {
  Call call{__func__};
  if (call.check_pointer(errhandler, "errhandler") && check_handler(call, *errhandler)) {
    release(Guard{}, std::exchange(*errhandler, MPI_ERRHANDLER_NULL));
  }
  return call.error();
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and expressions.
#define DEFINE_HANDLERS(Kind, kind, entered)                                                 \
  TAGWIRE_MPI(MPI_##Kind##_create_errhandler)                                                \
  (MPI_##Kind##_errhandler_function * function, MPI_Errhandler * errhandler) {               \
    return create_handler(__func__, function, HandlerKind::kind, errhandler);                \
  }                                                                                          \
  TAGWIRE_MPI(MPI_##Kind##_set_errhandler)(MPI_##Kind handle, MPI_Errhandler errhandler) {   \
    Call call{__func__};                                                                     \
    if (entered) set_handler(call, call.communicator(), errhandler, HandlerKind::kind);      \
    return call.error();                                                                     \
  }                                                                                          \
  TAGWIRE_MPI(MPI_##Kind##_get_errhandler)(MPI_##Kind handle, MPI_Errhandler * errhandler) { \
    Call call{__func__};                                                                     \
    return entered ? give_handler(call, errhandler) : call.error();                          \
  }                                                                                          \
  TAGWIRE_MPI(MPI_##Kind##_call_errhandler)(MPI_##Kind handle, int errorcode) {              \
    Call call{__func__};                                                                     \
    if (!entered) return call.error();                                                       \
    call.fail(errorcode, "the program raised error code {}", errorcode);                     \
    return MPI_SUCCESS;                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_HANDLERS(Comm, communicator, call.enter(handle))
DEFINE_HANDLERS(Session, communicator, enter_session(call, handle))
DEFINE_HANDLERS(File, file, enter_file_or_null(call, handle))
DEFINE_HANDLERS(Win, window, (enter_window(call, handle) != nullptr))

}  // namespace tagwire::mpi
