// How an MPI function is defined, checks its arguments and reports a failure:
//
//   TAGWIRE_MPI(MPI_Comm_rank)(MPI_Comm comm, int* rank) {
//     Call call{__func__};
//     if (!call.enter(comm) || !call.check_pointer(rank, "rank")) return call.error();
//     *rank = call.communicator().rank();
//     return MPI_SUCCESS;
//   }
#pragma once

#include <fmt/core.h>
#include <mpi.h>

#include <cstdint>
#include <vector>

#include "lib/mpi/communicators/communicator.hpp"
#include "lib/mpi/datatypes/datatype.hpp"
#include "lib/mpi/entry_point.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
/// Expands `define(name, int, ...)` and `define(name_c, MPI_Count, ...)`.
#define TAGWIRE_BOTH_COUNTS(define, name, ...) \
  define(name, int __VA_OPT__(, ) __VA_ARGS__) \
      define(name##_c, MPI_Count __VA_OPT__(, ) __VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)

namespace tagwire::mpi {

/// The error class that stands for a failure of the queue.
int error_class_of(Errc error);

/// As for a handle. `communicator` may be null.
[[gnu::cold]] int report_no_memory(const char* function, Communicator* communicator);

/// More than any address space holds, and small enough that lengths cannot overflow.
inline constexpr std::uint64_t max_count = std::uint64_t{1} << 57;

inline bool is_buffer(const void* buffer, MPI_Count count) {
  if (static_cast<std::uint64_t>(count) > max_count) return false;
  if (bits_of(buffer) > bits_of(MPI_IN_PLACE)) [[likely]]
    return true;
  asm("");  // Or else GCC tests the count first, which seldom decides.
  return count == 0;
}

/// The checks of a rank and a tag, for a `Checker` that has a communicator() and can reject().
template <class Checker>
class EnvelopeChecks {
 public:
  [[nodiscard]] bool check_tag(int tag) {
    return tag >= 0 || checker().reject(MPI_ERR_TAG, "tag {} is negative", tag);
  }

  /// `role` is "destination", "source" or "root".
  [[nodiscard]] bool check_rank(int rank, const char* role, int error_class = MPI_ERR_RANK) {
    const Communicator& communicator = checker().communicator();
    return communicator.has_rank(rank) ||
           checker().reject(error_class, "{} rank {} is not in the communicator, whose size is {}",
                            role, rank, communicator.size());
  }

 private:
  Checker& checker() { return static_cast<Checker&>(*this); }
};

/// One invocation of an MPI function. A check that fails has run the error handler and returns
/// false; the function then returns error(). Where other threads could free them meanwhile, it
/// holds the communicators that it enters and the types of its buffers until it ends.
class Call : public EnvelopeChecks<Call> {
 public:
  /// `function` is `__func__` of a PMPI_ function.
  explicit Call(const char* function) : function_(function) {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() {
    if (holding_) [[unlikely]]
      end_holds();
  }

  /// Checks that MPI is running.
  [[nodiscard]] bool enter() { return runtime.running || reject_state(); }

  /// Also finds the communicator, whose handler gets later errors.
  [[nodiscard]] bool enter(MPI_Comm handle) {
    if (!enter_briefly(handle)) return false;
    if (may_be_freed_meanwhile(handle)) [[unlikely]]
      hold_communicator();
    return true;
  }
  /// For a call that neither waits nor runs the program's code, and so needs no hold.
  [[nodiscard]] bool enter_briefly(MPI_Comm handle) {
    communicator_ = find_communicator(handle);
    return communicator_ != nullptr || reject_communicator(handle);
  }

  /// For the calls that take only one kind of communicator.
  [[nodiscard]] bool enter_intra(MPI_Comm handle) {
    return enter(handle) && (!communicator_->inter() ||
                             reject(MPI_ERR_COMM, "an inter-communicator is not allowed here"));
  }
  [[nodiscard]] bool enter_inter(MPI_Comm handle) {
    return enter(handle) && (communicator_->inter() ||
                             reject(MPI_ERR_COMM, "the communicator is no inter-communicator"));
  }

  void set_communicator(Communicator* communicator) { communicator_ = communicator; }
  [[nodiscard]] Communicator& communicator() const { return *communicator_; }
  [[nodiscard]] int error() const { return error_; }

  [[nodiscard]] bool check_pointer(const void* pointer, const char* argument) {
    return pointer != nullptr || reject(MPI_ERR_ARG, "{} is a null pointer", argument);
  }

  [[nodiscard]] bool check_count(MPI_Count count) {
    return count >= 0 || reject(MPI_ERR_COUNT, "count {} is negative", count);
  }

  /// An empty array may be a null pointer.
  [[nodiscard]] bool check_array(const void* array, int count, const char* argument) {
    return check_count(count) && (count == 0 || check_pointer(array, argument));
  }

  /// For the values that are right but rare.
  bool accept_proc_null() { return !communicator_->faults.is_revoked() || check({Errc::revoked}); }
  bool accept_wildcard(bool of_source) {
    if (of_source) communicator_->prepare_wildcard();
    return true;
  }

  [[nodiscard]] bool check_datatype(MPI_Datatype handle, const Datatype*& type) {
    type = find_datatype(handle);
    return type != nullptr || reject_handle(MPI_ERR_TYPE, "datatype", bits_of(handle));
  }

  /// Checks the three arguments that describe a buffer. MPI_IN_PLACE is refused.
  [[nodiscard]] bool check_elements(const void* buffer, MPI_Count count, MPI_Datatype handle,
                                    Elements& elements) {
    const Datatype* type = find_predefined(handle);
    if (type == nullptr || !is_buffer(buffer, count)) [[unlikely]] {
      type = check_unusual(buffer, count, handle);
      if (type == nullptr) return false;
    }
    elements = Elements{buffer, static_cast<std::size_t>(count), *type};
    return true;
  }

  /// Ends a call that gives one result.
  template <class Result>
  int give(Result* place, std::type_identity_t<Result> value, const char* argument) {
    if (check_pointer(place, argument)) *place = value;
    return error_;
  }

  /// Checks how a request of the queue went.
  [[nodiscard]] bool check(const Status& status) { return status.ok() || reject_status(status); }

  /// Runs the error handler with the message "<function>: <text>", and returns `error_class`.
  template <class... Values>
  [[gnu::cold, gnu::noinline]] int fail(int error_class, fmt::format_string<Values...> text,
                                        Values... values) {
    return raise(error_class, text, fmt::make_format_args(values...));
  }

  /// Returns `code`, which a function of the user's has. It fails the call, unless that has failed.
  int raise_users(int code) {
    if (code == MPI_SUCCESS || error_ != MPI_SUCCESS) return code;
    return fail(code, "a function of the request returned error {}", code);
  }

  /// As fail(), but returns false, for writing checks.
  template <class... Values>
  [[gnu::always_inline]] bool reject(int error_class, fmt::format_string<Values...> text,
                                     Values... values) {
    fail<Values...>(error_class, text, values...);
    return false;
  }

  /// For a handle that is null, freed or invented. `kind` is "datatype", "request" and so on.
  bool reject_handle(int error_class, const char* kind, std::uintptr_t bits) {
    fail_handle(error_class, kind, bits);
    return false;
  }

 private:
  struct Holds {
    CommunicatorHold first;
    CommunicatorHold second;  ///< No function takes more than two.
    std::vector<TypeHold> types;
  };

  Holds& holds();
  void hold_communicator();
  void end_holds();

  // The `false` is inline so that the compiler sees that a failed check never continues.
  bool reject_state() { return fail_state(), false; }
  bool reject_communicator(MPI_Comm handle) { return fail_communicator(handle), false; }
  bool reject_status(const Status& status) { return fail_status(status), false; }

  [[gnu::cold]] void fail_state();
  [[gnu::cold]] void fail_communicator(MPI_Comm handle);
  [[gnu::cold]] void fail_handle(int error_class, const char* kind, std::uintptr_t bits);
  /// For a buffer that has a derived type or is wrong. Null in that case.
  const Datatype* check_unusual(const void* buffer, MPI_Count count, MPI_Datatype handle);
  [[gnu::cold]] void fail_status(const Status& status);
  [[gnu::cold]] int raise(int error_class, fmt::string_view text, fmt::format_args values);

  const char* function_;
  Communicator* communicator_ = nullptr;
  int error_ = MPI_SUCCESS;
  bool holding_ = false;
  union {
    Holds holds_;  ///< Made with the first hold, so that other calls spend nothing on it.
  };
};

}  // namespace tagwire::mpi
