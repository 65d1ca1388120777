// The program's operations, error handlers, generalized requests and data representations.
// MPICH's Fortran and C++ libraries make these through MPIX_ functions that take a state or, up to
// version 4.2, name the language of what they have just made.
#include <limits>
#include <list>
#include <mutex>

#include "lib/mpi/bindings/mpich/arguments.hpp"

namespace tagwire::mpi::mpich {
namespace {

using Procedure = void();
using Destructor = void(void* state);

/// A function of the program's, and the one of MPICH's C++ library through which it is called.
struct Callback {
  Procedure* function;
  Procedure* proxy = nullptr;
};
thread_local std::weak_ptr<Callback> latest_callback;

template <class Function>
std::shared_ptr<Callback> make_callback(Function* function) {
  auto made = std::make_shared<Callback>(Callback{reinterpret_cast<Procedure*>(function)});
  latest_callback = made;
  return made;
}

template <class... Arguments>
void call_as(Procedure* procedure, Arguments... arguments) {
  reinterpret_cast<void (*)(Arguments...)>(procedure)(arguments...);
}

/// Runs the destructor when the last copy has gone, unless the call that was given it failed.
template <class Create>
int with_state(void* state, Destructor* destructor, const Create& create) {
  const auto armed = std::make_shared<Destructor*>();
  const std::shared_ptr<void> held{state, [armed](void* it) {
                                     if (*armed != nullptr) (*armed)(it);
                                   }};
  const int code = create(held);
  if (code == MPI_SUCCESS) *armed = destructor;
  return code;
}

int create_op(const char* name, bool is_given, UserFunction function, MPI_Count most, int commute,
              int* op) {
  return Error::out(tagwire_mpi_create_op(name, is_given ? std::move(function) : nullptr, most,
                                          commute, One<Op, Intent::out>(op)));
}

template <class Count>
int create_plain_op(const char* name, void (*function)(void*, void*, Count*, int*), int commute,
                    int* op) {
  const auto run = [it = make_callback(function)](void* in, void* inout, Count count,
                                                  MPI_Datatype ours) {
    int type = Datatype::out(ours);
    it->proxy != nullptr ? call_as(it->proxy, in, inout, count, type, it->function)
                         : call_as(it->function, in, inout, &count, &type);
  };
  return create_op(name, function != nullptr, run, std::numeric_limits<Count>::max(), commute, op);
}

template <class Owner>
constexpr HandlerKind handler_kind = std::is_same_v<Owner, Win>    ? HandlerKind::window
                                     : std::is_same_v<Owner, File> ? HandlerKind::file
                                                                   : HandlerKind::communicator;

/// `function` takes MPICH's handle and code.
template <class Owner, class Function>
int create_errhandler(const char* name, bool is_given, const Function& function, int* errhandler) {
  const auto run = [function](std::uintptr_t owner, int code) {
    function(Owner::out(reinterpret_cast<typename Owner::Ours>(owner)), Error::out(code));
  };
  return Error::out(tagwire_mpi_create_errhandler(name, is_given ? HandlerFunction{run} : nullptr,
                                                  handler_kind<Owner>,
                                                  One<Errhandler, Intent::out>(errhandler)));
}

/// MPICH's C++ library numbers the owners: a communicator, a file, a window.
template <class Owner>
int create_plain_errhandler(const char* name, Procedure* function, int* errhandler) {
  const auto run = [it = make_callback(function)](typename Owner::Theirs owner, int code) {
    constexpr int number = std::is_same_v<Owner, Win> ? 2 : std::is_same_v<Owner, File> ? 1 : 0;
    it->proxy != nullptr ? call_as(it->proxy, number, &owner, &code, it->function)
                         : call_as(it->function, &owner, &code);
  };
  return create_errhandler<Owner>(name, function != nullptr, run, errhandler);
}

template <class Owner>
int create_stateful_errhandler(const char* name, Procedure* function, Destructor* destructor,
                               void* state, int* errhandler) {
  return with_state(state, destructor, [&](const std::shared_ptr<void>& held) {
    const auto run = [=](typename Owner::Theirs owner, int code) {
      call_as(function, owner, code, held.get());
    };
    return create_errhandler<Owner>(name, function != nullptr, run, errhandler);
  });
}

struct RequestCallbacks {
  /// C returns the error, and Fortran takes a place for it.
  template <class... Arguments>
  int run(Procedure* function, Arguments... arguments) const {
    int code = MPI_SUCCESS;
    if (function != nullptr && is_fortran) call_as(function, state, arguments..., &code);
    if (function != nullptr && !is_fortran)
      code = reinterpret_cast<int (*)(void*, Arguments...)>(function)(state, arguments...);
    return Error::in(code);
  }

  Procedure* on_query;
  Procedure* on_free;
  Procedure* on_cancel;
  void* state;
  bool is_fortran = false;
};
thread_local RequestCallbacks* latest_request = nullptr;

int query_request(void* state, MPI_Status* ours) {
  const auto& callbacks = *static_cast<RequestCallbacks*>(state);
  Status theirs{
      .length_low = 0, .length_high_and_cancelled = 0, .source = 0, .tag = 0, .error = no_constant};
  store(*ours, theirs);
  const int code = callbacks.run(callbacks.on_query, &theirs);
  *ours = load_length(theirs);
  ours->MPI_SOURCE = Rank::in(theirs.source);
  ours->MPI_TAG = Tag::in(theirs.tag);
  ours->MPI_ERROR = Error::in(theirs.error);
  return code;
}

int free_request(void* state) {
  const std::unique_ptr<RequestCallbacks> callbacks{static_cast<RequestCallbacks*>(state)};
  return callbacks->run(callbacks->on_free);
}

int cancel_request(void* state, int complete) {
  const auto& callbacks = *static_cast<RequestCallbacks*>(state);
  return callbacks.is_fortran ? callbacks.run(callbacks.on_cancel, &complete)
                              : callbacks.run(callbacks.on_cancel, complete);
}

template <class Count>
struct Representation {
  using Convert = int(void* user, int type, Count count, void* file, MPI_Offset at, void* state);

  template <Convert* Representation::*which>
  static int convert(void* user, MPI_Datatype type, Count count, void* file, MPI_Offset at,
                     void* self) {
    const auto& it = *static_cast<Representation*>(self);
    return Error::in((it.*which)(user, Datatype::out(type), count, file, at, it.state));
  }

  static int extent_of(MPI_Datatype type, MPI_Aint* bytes, void* self) {
    const auto& it = *static_cast<Representation*>(self);
    return Error::in(it.extent(Datatype::out(type), bytes, it.state));
  }

  /// It is never removed.
  template <class Register>
  int add(Register* add_it, const char* name) const {
    static auto& kept = *new std::list<Representation>;
    static std::mutex mutex;
    Representation* self = (std::lock_guard{mutex}, &kept.emplace_back(*this));
    return Error::out(add_it(name, read != nullptr ? convert<&Representation::read> : nullptr,
                             write != nullptr ? convert<&Representation::write> : nullptr,
                             extent != nullptr ? extent_of : nullptr, self));
  }

  Convert* read;
  Convert* write;
  int (*extent)(int type, MPI_Aint* bytes, void* state);
  void* state;
};

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_WITH_COUNT(c, Count)                                                                \
  TAGWIRE_MPICH(int, MPI_Op_create##c,                                                             \
                (void (*function)(void*, void*, Count*, int*), int commute, int* op)) {            \
    return create_plain_op("PMPI_Op_create" #c, function, commute, op);                            \
  }                                                                                                \
  TAGWIRE_MPICH(int, MPI_Register_datarep##c,                                                      \
                (const char* name, Representation<Count>::Convert* read,                           \
                 Representation<Count>::Convert* write, int (*extent)(int, MPI_Aint*, void*),      \
                 void* state)) {                                                                   \
    return Representation<Count>{read, write, extent, state}.add(library.PMPI_Register_datarep##c, \
                                                                 name);                            \
  }

#define DEFINE_ERRHANDLERS(Owner)                                                                \
  TAGWIRE_MPICH(int, MPI_##Owner##_create_errhandler, (Procedure * function, int* errhandler)) { \
    return create_plain_errhandler<Owner>("PMPI_" #Owner "_create_errhandler", function,         \
                                          errhandler);                                           \
  }                                                                                              \
  TAGWIRE_MPICH(int, MPIX_##Owner##_create_errhandler_x,                                         \
                (Procedure * function, Destructor * destructor, void* state, int* errhandler)) { \
    return create_stateful_errhandler<Owner>("PMPIX_" #Owner "_create_errhandler_x", function,   \
                                             destructor, state, errhandler);                     \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_WITH_COUNT(, int)
DEFINE_WITH_COUNT(_c, MPI_Count)
DEFINE_ERRHANDLERS(Comm)
DEFINE_ERRHANDLERS(File)
DEFINE_ERRHANDLERS(Session)
DEFINE_ERRHANDLERS(Win)

TAGWIRE_MPICH(int, MPI_Errhandler_create, (Procedure * function, int* errhandler)) {
  return create_plain_errhandler<Comm>("PMPI_Errhandler_create", function, errhandler);
}

// Fortran's function takes an int for the count.
TAGWIRE_MPICH(int, MPIX_Op_create_x,
              (Procedure * function, Destructor* destructor, int commute, void* state, int* op)) {
  return with_state(state, destructor, [&](const std::shared_ptr<void>& held) {
    const auto run = [=](void* in, void* inout, MPI_Count count, MPI_Datatype type) {
      call_as(function, in, inout, count, Datatype::out(type), held.get());
    };
    return create_op("PMPIX_Op_create_x", function != nullptr, run, INT_MAX, commute, op);
  });
}

void set_proxy(int handle, Procedure* proxy) TAGWIRE_EXPORTED_AS(MPII_Op_set_cxx);
void set_proxy(int /*handle*/, Procedure* proxy) {
  if (const auto latest = latest_callback.lock()) latest->proxy = proxy;
}
TAGWIRE_OLDER_NAME(MPII_Errhandler_set_cxx, MPII_Op_set_cxx);
TAGWIRE_OLDER_NAME(MPIR_Errhandler_set_cxx, MPII_Op_set_cxx);
TAGWIRE_OLDER_NAME(MPIR_Op_set_cxx, MPII_Op_set_cxx);

TAGWIRE_MPICH(int, MPI_Grequest_start,
              (Procedure * on_query, Procedure* on_free, Procedure* on_cancel, void* state,
               int* request)) {
  latest_request = new RequestCallbacks{on_query, on_free, on_cancel, state};
  const int code = library.PMPI_Grequest_start(query_request, free_request, cancel_request,
                                               latest_request, One<Request, Intent::out>(request));
  if (code != MPI_SUCCESS) delete std::exchange(latest_request, nullptr);
  return Error::out(code);
}

void set_request_fortran(int request) TAGWIRE_EXPORTED_AS(MPII_Grequest_set_lang_f77);
void set_request_fortran(int /*request*/) {
  if (latest_request != nullptr) std::exchange(latest_request, nullptr)->is_fortran = true;
}
TAGWIRE_OLDER_NAME(MPIR_Grequest_set_lang_f77, MPII_Grequest_set_lang_f77);

}  // namespace tagwire::mpi::mpich
