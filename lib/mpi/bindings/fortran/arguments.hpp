// Fortran's arguments as C wants them. Each class is a temporary in the C call's argument list,
// and its destructor hands the result back. Logicals and statuses are the same in both languages.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <string>
#include <vector>

#include "lib/mpi/binding_support.hpp"
#include "lib/mpi/bindings/scratch.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
/// Another name of a function, which a profiler may replace.
#define TAGWIRE_FORTRAN_ALIAS(name, function) \
  decltype(function) name __attribute__((weak, alias(#function)))
// NOLINTEND(bugprone-macro-parentheses)

namespace tagwire::mpi::fortran {

/// mpi_f08 lets a program leave out ierror.
inline void give(int* ierror, int code) {
  if (ierror != nullptr) *ierror = code;
}

inline void* to_buffer(void* buffer) {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(buffer) -
                                reinterpret_cast<std::uintptr_t>(tagwire_mpi_sentinels_.buffers);
  return offset < sizeof(Sentinels::buffers) ? reinterpret_cast<void*>(offset / sizeof(int))
                                             : buffer;
}

inline bool is_in_place(void* buffer) { return to_buffer(buffer) == MPI_IN_PLACE; }

inline MPI_Status* to_status(MPI_Status* status) {
  const MPI_Status* ignored = tagwire_mpi_sentinels_.statuses;
  return status == ignored || status == ignored + 1 ? MPI_STATUS_IGNORE : status;
}

inline int* to_weights(int* weights) {
  if (weights == &tagwire_mpi_sentinels_.unweighted) return MPI_UNWEIGHTED;
  return weights == &tagwire_mpi_sentinels_.weights_empty ? MPI_WEIGHTS_EMPTY : weights;
}

inline int* to_errcodes(int* codes) {
  return codes == &tagwire_mpi_sentinels_.errcodes_ignore ? MPI_ERRCODES_IGNORE : codes;
}

template <class Handle>
Handle from_int(int number) = delete;
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define DEFINE_FROM_INT(Handle, Kind)          \
  template <>                                  \
  inline Handle from_int<Handle>(int number) { \
    return PMPI_##Kind##_fromint(number);      \
  }
// NOLINTEND(bugprone-macro-parentheses)
DEFINE_FROM_INT(MPI_Comm, Comm)
DEFINE_FROM_INT(MPI_Datatype, Type)
DEFINE_FROM_INT(MPI_Errhandler, Errhandler)
DEFINE_FROM_INT(MPI_File, File)
DEFINE_FROM_INT(MPI_Group, Group)
DEFINE_FROM_INT(MPI_Info, Info)
DEFINE_FROM_INT(MPI_Message, Message)
DEFINE_FROM_INT(MPI_Op, Op)
DEFINE_FROM_INT(MPI_Request, Request)
DEFINE_FROM_INT(MPI_Session, Session)
DEFINE_FROM_INT(MPI_Win, Win)
#undef DEFINE_FROM_INT

/// A handle's integer is its lower half, and the ABI's predefined handles have no upper half.
template <class Handle>
int to_int(Handle handle) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(handle));
}
template <class Handle>
Handle lower_half(int number) {
  return reinterpret_cast<Handle>(std::uintptr_t{static_cast<unsigned>(number)});
}
template <class Handle>
[[gnu::always_inline]] inline Handle to_handle(const int* number) {
  constexpr unsigned predefined = 4096;
  return static_cast<unsigned>(*number) < predefined ? lower_half<Handle>(*number)
                                                     : from_int<Handle>(*number);
}

enum class Intent { in, out, inout };

/// Like the other results, a handle keeps its value if the call gives none.
template <class Handle, Intent intent>
[[gnu::always_inline]] inline Handle load(const int* number) {
  return intent == Intent::out ? lower_half<Handle>(*number) : to_handle<Handle>(number);
}

/// A handle that stays the same is not written, since it may be a constant such as
/// MPI_REQUEST_NULL.
template <Intent intent, class Handle>
void store(int* number, Handle handle) {
  if (intent == Intent::out || (intent == Intent::inout && *number != to_int(handle)))
    *number = to_int(handle);
}

template <class Handle, Intent intent>
class OneHandle {
 public:
  explicit OneHandle(int* number) : number_(number), handle_(load<Handle, intent>(number)) {}
  ~OneHandle() { store<intent>(number_, handle_); }
  operator Handle*() { return &handle_; }

 private:
  int* number_;
  Handle handle_;
};

template <class Handle, Intent intent>
class Handles {
 public:
  Handles(int* numbers, MPI_Count size) : numbers_(numbers), handles_(size) {
    for (Handle& each : handles_.elements()) each = load<Handle, intent>(numbers++);
  }
  ~Handles() {
    int* number = numbers_;
    for (Handle each : handles_.elements()) store<intent>(number++, each);
  }
  operator Handle*() { return handles_.elements().data(); }

 private:
  int* numbers_;
  Scratch<Handle, 128> handles_;
};

class IndexOut {
 public:
  explicit IndexOut(int* index) : index_(index) { *index = MPI_UNDEFINED; }
  ~IndexOut() { *index_ += *index_ != MPI_UNDEFINED ? 1 : 0; }
  operator int*() { return index_; }

 private:
  int* index_;
};

class IndicesOut {
 public:
  IndicesOut(int* indices, int* count) : indices_(indices), count_(count) { *count = 0; }
  ~IndicesOut() {
    for (int i = 0; i < *count_; ++i) ++indices_[i];
  }
  operator int*() { return indices_; }

 private:
  int* indices_;
  int* count_;
};

/// `address` may be null, if the program does not want it.
class AddressOut {
 public:
  explicit AddressOut(void** address) : address_(address) {}
  ~AddressOut() {
    if (address_ == nullptr) return;
    *address_ = given_ == MPI_BUFFER_AUTOMATIC ? &tagwire_mpi_sentinels_.buffers[2] : given_;
  }
  operator void*() { return &given_; }

 private:
  void** address_;
  void* given_ = nullptr;
};

/// Without the blanks at its end, and those at its start if it is `stripped`.
class StringIn {
 public:
  StringIn(const char* text, std::size_t length, bool stripped = false);
  operator char*() { return text_.data(); }

 private:
  std::string text_;
};

/// The arguments of `programs` spawned programs, from an array with a row for each. A blank string
/// ends a row.
class ArgumentsIn {
 public:
  ArgumentsIn(const char* strings, std::size_t length, int programs);
  operator char**() { return lists_.empty() ? MPI_ARGV_NULL : lists_.front(); }
  operator char***() { return lists_.empty() ? MPI_ARGVS_NULL : lists_.data(); }

 private:
  std::vector<std::vector<StringIn>> rows_;
  std::vector<std::vector<char*>> pointers_;
  std::vector<char**> lists_;
};

class CommandsIn {
 public:
  CommandsIn(const char* strings, std::size_t length, int programs);
  operator char**() { return pointers_.data(); }

 private:
  std::vector<StringIn> commands_;
  std::vector<char*> pointers_;
};

/// Cut to `length`, or padded to it with blanks.
class StringOut {
 public:
  StringOut(char* text, std::size_t length);
  ~StringOut();
  operator char*() { return given_.data(); }

 private:
  char* text_;
  std::size_t length_;
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> given_;  ///< No string of MPI's is longer.
};

/// The room for a string and then its length, which only in C count a null character.
class StringLength {
 public:
  explicit StringLength(int* length)
      : length_(length), room_(*length > 0 ? std::min(*length, INT_MAX - 1) + 1 : *length) {}
  ~StringLength() {
    if (given_ != room_) *length_ = given_ - 1;
  }
  operator int*() { return &given_; }

 private:
  int* length_;
  int room_;
  int given_ = room_;
};

/// C sees an attribute that Fortran has set as a pointer to the integer.
inline void* to_attribute(MPI_Aint value) { return tagwire_mpi_box(&value, sizeof value); }
/// Fortran sees one that C has set as the address.
MPI_Aint from_attribute(void* value, int keyval);

template <class Integer>
class AttributeOut {
 public:
  AttributeOut(Integer* value, int keyval) : value_(value), keyval_(keyval) {}
  ~AttributeOut() {
    if (given_ != this) *value_ = static_cast<Integer>(from_attribute(given_, keyval_));
  }
  operator void*() { return &given_; }

 private:
  Integer* value_;
  int keyval_;
  void* given_ = this;  ///< Which no attribute is.
};

}  // namespace tagwire::mpi::fortran
