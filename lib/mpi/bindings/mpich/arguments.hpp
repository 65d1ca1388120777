// MPICH's arguments as libmpi_abi wants them. Each class is a temporary in the call's argument
// list, and its destructor hands back what the call has written. A null pointer stays null, so that
// the call reports it.
#pragma once

#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

#include "lib/mpi/bindings/mpich/translators.hpp"
#include "lib/mpi/bindings/scratch.hpp"
#include "lib/mpi/status_layout.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types, names and lists.
/// Exports a function or a variable under a name that mpi.h may declare otherwise.
#define TAGWIRE_EXPORTED_AS(name) __asm__(#name) __attribute__((visibility("default")))

/// Begins the definition of P<name>, of which <name> is a weak alias. C++ knows it as their_<name>.
#define TAGWIRE_MPICH(Result, name, parameters)                \
  Result their_##name parameters TAGWIRE_EXPORTED_AS(P##name); \
  Result alias_##name parameters TAGWIRE_EXPORTED_AS(name)     \
      __attribute__((weak, alias("P" #name)));                 \
  Result their_##name parameters

/// Another name of a function of this file. The assembler needs no type for it.
#define TAGWIRE_OLDER_NAME(name, function) __asm__(".globl " #name "\n.set " #name ", " #function)
// NOLINTEND(bugprone-macro-parentheses)

namespace tagwire::mpi::mpich {

/// MPICH's MPI_Status, which is also its Fortran one.
struct Status {
  std::uint32_t length_low;
  std::uint32_t length_high_and_cancelled;
  int source;
  int tag;
  int error;
};

enum class Intent { in, out, inout };

/// What a result holds until the call writes it.
template <class Ours>
Ours unwritten() {
  if constexpr (std::is_pointer_v<Ours>) {
    return nullptr;
  } else {
    return no_constant;
  }
}

template <class Void>
Void* to_buffer(Void* buffer) {
  static_assert(constants::in_place == -1 && constants::buffer_automatic == -2);
  const auto address = reinterpret_cast<std::intptr_t>(buffer);
  if (address < -2 || address > 2) [[likely]]
    return buffer;
  // An empty buffer may be at 1 or 2, as Rust's are. Those are our own constants.
  return reinterpret_cast<Void*>(address > 0 ? 3 : -address);
}

class BufferOut {
 public:
  explicit BufferOut(void* place) : place_(static_cast<void**>(place)) {}
  ~BufferOut() {
    if (place_ == nullptr || given_ == this) return;
    *place_ = given_ == MPI_BUFFER_AUTOMATIC ? reinterpret_cast<void*>(constants::buffer_automatic)
                                             : given_;
  }
  operator void*() { return place_ != nullptr ? &given_ : nullptr; }

 private:
  void** place_;
  void* given_ = this;  ///< Which no buffer is.
};

template <class Translator, Intent intent>
class One {
  using Ours = typename Translator::Ours;

 public:
  explicit One(typename Translator::Theirs* place)
      : place_(place),
        before_(intent == Intent::out || place == nullptr ? unwritten<Ours>()
                                                          : Translator::in(*place)) {}
  ~One() {
    if (value_ != (intent == Intent::out ? unwritten<Ours>() : before_))
      *place_ = Translator::out(value_);
  }
  operator Ours*() { return place_ != nullptr ? &value_ : nullptr; }

 private:
  typename Translator::Theirs* place_;
  Ours before_;
  Ours value_ = before_;
};

template <class Translator, Intent intent>
class Array {
  using Ours = typename Translator::Ours;
  using Theirs = std::conditional_t<intent == Intent::in, const int, int>;

 public:
  [[gnu::noinline]] Array(Theirs* theirs, MPI_Count size)
      : theirs_(theirs), ours_(theirs != nullptr ? size : 0) {
    for (Ours& each : ours_.elements())
      each = intent == Intent::out ? unwritten<Ours>() : Translator::in(*theirs++);
  }
  [[gnu::noinline]] ~Array() {
    if constexpr (intent != Intent::in) {
      int* theirs = theirs_;
      for (Ours each : ours_.elements()) {
        // A call changes a request of an array only to null, and an invalid one has no way back.
        if (intent == Intent::out ? each != unwritten<Ours>() : is_null(each))
          *theirs = Translator::out(each);
        ++theirs;
      }
    }
  }
  operator Ours*() { return theirs_ != nullptr ? ours_.elements().data() : nullptr; }

 private:
  static bool is_null(Ours value) {
    static_assert(intent != Intent::inout || std::is_same_v<Ours, MPI_Request>);
    return reinterpret_cast<std::uintptr_t>(MPI_REQUEST_NULL) == std::uintptr_t(value);
  }

  Theirs* theirs_;
  Scratch<Ours, 128> ours_;
};

/// Of a spawn. Only its root is told how many there are, so they are converted where they lie.
class ErrcodesOut {
 public:
  explicit ErrcodesOut(int* codes) : codes_(codes) {}
  ~ErrcodesOut() {
    for (int i = tagwire_mpi_errcodes_written(); i-- > 0;) codes_[i] = Error::out(codes_[i]);
  }
  operator int*() { return codes_; }

 private:
  int* codes_;
};

inline bool is_ignored(const Status* status) {
  return reinterpret_cast<std::uintptr_t>(status) <= constants::status_ignore;
}

/// A status with MPICH's length and flag of cancellation, and with nothing else written.
MPI_Status load_length(const Status& status);

inline void store_length(const MPI_Status& from, Status& to) {
  const std::size_t length = length_in(from);
  to.length_low = static_cast<std::uint32_t>(length);
  to.length_high_and_cancelled =
      static_cast<std::uint32_t>(length >> 32 << 1) | from.MPI_internal[cancelled_word];
}

inline void clear(MPI_Status& status) { status.MPI_SOURCE = status.MPI_ERROR = no_constant; }

/// Stores what has been written since clear().
[[gnu::always_inline]] inline void store(const MPI_Status& from, Status& to) {
  if (from.MPI_ERROR != no_constant) to.error = Error::out(from.MPI_ERROR);
  if (from.MPI_SOURCE == no_constant) return;
  to.source = Rank::out(from.MPI_SOURCE);
  to.tag = Tag::out(from.MPI_TAG);
  store_length(from, to);
}

/// Calls that take a status in use only its length and its flag of cancellation.
template <Intent intent>
class OneStatus {
  using Theirs = std::conditional_t<intent == Intent::in, const Status, Status>;

 public:
  explicit OneStatus(Theirs* theirs) : theirs_(is_ignored(theirs) ? nullptr : theirs) {
    if (theirs_ == nullptr) return;
    if constexpr (intent == Intent::out) {
      clear(ours_);
    } else {
      ours_ = load_length(*theirs);
    }
  }
  ~OneStatus() {
    if (theirs_ == nullptr) return;
    if constexpr (intent == Intent::out) store(ours_, *theirs_);
    if constexpr (intent == Intent::inout) store_length(ours_, *theirs_);
  }
  operator MPI_Status*() { return theirs_ != nullptr ? &ours_ : MPI_STATUS_IGNORE; }

 private:
  Theirs* theirs_;
  MPI_Status ours_;
};

class StatusesOut {
 public:
  StatusesOut(Status* theirs, int size);
  ~StatusesOut();
  operator MPI_Status*() {
    return is_ignored(theirs_) ? MPI_STATUSES_IGNORE : ours_.elements().data();
  }

 private:
  Status* theirs_;
  Scratch<MPI_Status, 64> ours_;
};

/// Runs the error handler for errors that concern no communicator, and returns MPICH's code.
/// `function` is a PMPI_ name.
inline int fail(const char* function, int error_class, const char* text) {
  return Error::out(tagwire_mpi_fail(function, MPI_COMM_NULL, error_class, text));
}

}  // namespace tagwire::mpi::mpich
