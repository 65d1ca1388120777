#include "lib/mpi/bindings/fortran/callbacks.hpp"

#include <list>
#include <memory>
#include <mutex>

#include "lib/mpi/bindings/fortran/arguments.hpp"

namespace tagwire::mpi::fortran {

// The predefined callbacks. A program may also call them itself.
#pragma GCC visibility push(default)
// NOLINTBEGIN(readability-identifier-naming): these are gfortran's names.
extern "C" {
void mpi_null_copy_fn_(int*, int*, void*, void*, void*, int* flag, int* ierror) {
  *flag = 0;
  *ierror = MPI_SUCCESS;
}
void mpi_dup_fn_(int*, int*, void*, const int* in, int* out, int* flag, int* ierror) {
  *out = *in;
  *flag = 1;
  *ierror = MPI_SUCCESS;
}
void mpi_comm_dup_fn_(int*, int*, void*, const MPI_Aint* in, MPI_Aint* out, int* flag,
                      int* ierror) {
  *out = *in;
  *flag = 1;
  *ierror = MPI_SUCCESS;
}
void mpi_null_delete_fn_(int*, int*, void*, void*, int* ierror) { *ierror = MPI_SUCCESS; }
/// Only its address has a meaning.
void mpi_conversion_fn_null_() {}

TAGWIRE_FORTRAN_ALIAS(mpi_comm_null_copy_fn_, mpi_null_copy_fn_);
TAGWIRE_FORTRAN_ALIAS(mpi_type_null_copy_fn_, mpi_null_copy_fn_);
TAGWIRE_FORTRAN_ALIAS(mpi_win_null_copy_fn_, mpi_null_copy_fn_);
TAGWIRE_FORTRAN_ALIAS(mpi_type_dup_fn_, mpi_comm_dup_fn_);
TAGWIRE_FORTRAN_ALIAS(mpi_win_dup_fn_, mpi_comm_dup_fn_);
TAGWIRE_FORTRAN_ALIAS(mpi_comm_null_delete_fn_, mpi_null_delete_fn_);
TAGWIRE_FORTRAN_ALIAS(mpi_type_null_delete_fn_, mpi_null_delete_fn_);
TAGWIRE_FORTRAN_ALIAS(mpi_win_null_delete_fn_, mpi_null_delete_fn_);
TAGWIRE_FORTRAN_ALIAS(mpi_conversion_fn_null_c_, mpi_conversion_fn_null_);
}
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility pop

namespace {

/// Up to three procedures, in the order of the call's arguments.
struct Closure {
  std::array<Procedure*, 3> procedures;
  MPI_Aint state;
};

/// Runs one with these arguments and ierror, which it returns.
template <class... Arguments>
int run(const Closure& closure, int which, Arguments*... arguments) {
  int ierror = MPI_SUCCESS;
  reinterpret_cast<void (*)(Arguments * ..., int*)>(closure.procedures[which])(arguments...,
                                                                               &ierror);
  return ierror;
}

Closure& closure_at(void* state) { return *static_cast<Closure*>(state); }

template <class... Functions>
bool is_one_of(Procedure* procedure, Functions*... functions) {
  return (... || (procedure == reinterpret_cast<Procedure*>(functions)));
}

template <class Handle, class Integer>
int copy_attribute(Handle handle, int keyval, void* state, void* in, void* out, int* flag) {
  Closure& closure = closure_at(state);
  int number = to_int(handle);
  auto value = static_cast<Integer>(from_attribute(in, keyval));
  Integer copy = 0;
  const int code = run(closure, 0, &number, &keyval, &closure.state, &value, &copy, flag);
  if (code == MPI_SUCCESS && *flag != 0) *static_cast<void**>(out) = to_attribute(copy);
  return code;
}

template <class Handle, class Integer>
int delete_attribute(Handle handle, int keyval, void* attribute, void* state) {
  Closure& closure = closure_at(state);
  int number = to_int(handle);
  auto value = static_cast<Integer>(from_attribute(attribute, keyval));
  return run(closure, 1, &number, &keyval, &value, &closure.state);
}

int query_request(void* state, MPI_Status* status) {
  return run(closure_at(state), 0, &closure_at(state).state, status);
}

int free_request(void* state) {
  const std::unique_ptr<Closure> closure{&closure_at(state)};
  return run(*closure, 1, &closure->state);
}

int cancel_request(void* state, int complete) {
  return run(closure_at(state), 2, &closure_at(state).state, &complete);
}

template <class Count, int which>
int convert_data(void* user, MPI_Datatype type, Count count, void* file, MPI_Offset position,
                 void* state) {
  int number = to_int(type);
  Closure& closure = closure_at(state);
  return run(closure, which, user, &number, &count, file, &position, &closure.state);
}

int extent_in_file(MPI_Datatype type, MPI_Aint* extent, void* state) {
  int number = to_int(type);
  return run(closure_at(state), 2, &number, extent, &closure_at(state).state);
}

/// A data representation is never removed.
Closure* keep_for_good(const Closure& closure) {
  static auto& kept = *new std::list<Closure>;
  static std::mutex mutex;
  const std::lock_guard lock{mutex};
  return &kept.emplace_back(closure);
}

}  // namespace

template <class Handle, class Integer>
int with_callbacks(CreateKeyval<Handle>* create, Procedure* on_copy, Procedure* on_delete,
                   int* keyval, Integer state) {
  auto* copy = copy_attribute<Handle, Integer>;
  // C's own leaves an attribute in the language that set it.
  if (is_one_of(on_copy, mpi_dup_fn_, mpi_comm_dup_fn_, mpi_type_dup_fn_, mpi_win_dup_fn_))
    copy = reinterpret_cast<decltype(copy)>(reinterpret_cast<Procedure*>(MPI_COMM_DUP_FN));
  const Closure closure{{on_copy, on_delete}, state};
  return create(copy, delete_attribute<Handle, Integer>, keyval,
                tagwire_mpi_box(&closure, sizeof closure));
}
template int with_callbacks(CreateKeyval<MPI_Comm>*, Procedure*, Procedure*, int*, int);
template int with_callbacks(CreateKeyval<MPI_Comm>*, Procedure*, Procedure*, int*, MPI_Aint);
template int with_callbacks(CreateKeyval<MPI_Datatype>*, Procedure*, Procedure*, int*, MPI_Aint);
template int with_callbacks(CreateKeyval<MPI_Win>*, Procedure*, Procedure*, int*, MPI_Aint);

int with_callbacks(decltype(MPI_Grequest_start)* start, Procedure* on_query, Procedure* on_free,
                   Procedure* on_cancel, MPI_Aint state, MPI_Request* request) {
  auto* closure = new Closure{{on_query, on_free, on_cancel}, state};
  const int code = start(query_request, free_request, cancel_request, closure, request);
  if (code != MPI_SUCCESS) delete closure;
  return code;
}

template <class Count>
int with_callbacks(RegisterDatarep<Count>* add, const char* name, Procedure* on_read,
                   Procedure* on_write, Procedure* extent, MPI_Aint state) {
  const auto unless_null = [](Procedure* given, Conversion<Count>* proxy) {
    return is_one_of(given, mpi_conversion_fn_null_, mpi_conversion_fn_null_c_) ? nullptr : proxy;
  };
  return add(name, unless_null(on_read, convert_data<Count, 0>),
             unless_null(on_write, convert_data<Count, 1>), extent_in_file,
             keep_for_good({{on_read, on_write, extent}, state}));
}
template int with_callbacks(RegisterDatarep<int>*, const char*, Procedure*, Procedure*, Procedure*,
                            MPI_Aint);
template int with_callbacks(RegisterDatarep<MPI_Count>*, const char*, Procedure*, Procedure*,
                            Procedure*, MPI_Aint);

}  // namespace tagwire::mpi::fortran
