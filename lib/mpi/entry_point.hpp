// How an MPI function is exported: under both of its names, and with no way for a failed
// allocation to unwind into the program.
#pragma once

#include <mpi.h>

#include <new>
#include <stdexcept>
#include <type_traits>

#include "tagwire/types.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are a type and a declarator.
/// Begins the definition of P<name>, of which <name> is a weak alias that a profiler may replace.
/// For functions that allocate nothing. The library itself never calls one by its MPI_ name.
#define TAGWIRE_MPI_RETURNING(Result, name)                                             \
  extern "C" TAGWIRE_API decltype(::name) name __attribute__((weak, alias("P" #name))); \
  extern "C" TAGWIRE_API Result P##name

/// The same for a function that returns an error code, which is MPI_ERR_NO_MEM if an allocation
/// fails. What follows the macro is body::P<name>. The exported function around it is the friend of
/// a template, since only that lets a plain function take its parameters from a type.
#define TAGWIRE_MPI(name)                                                               \
  namespace body {                                                                      \
  static decltype(::name) P##name;                                                      \
  }                                                                                     \
  extern "C" TAGWIRE_API decltype(::name) P##name;                                      \
  template <class Signature>                                                            \
  struct name##_entry;                                                                  \
  template <class... Arguments>                                                         \
  struct name##_entry<int(Arguments...)> {                                              \
    [[gnu::used]] friend int P##name(Arguments... given) {                              \
      return run_entry<body::P##name>("P" #name, given...);                             \
    }                                                                                   \
  };                                                                                    \
  template struct name##_entry<decltype(::name)>;                                       \
  static_assert(emitted<P##name>);                                                      \
  extern "C" TAGWIRE_API decltype(::name) name __attribute__((weak, alias("P" #name))); \
  int body::P##name
// NOLINTEND(bugprone-macro-parentheses)

namespace tagwire::mpi {

/// Runs the error handler of `comm`, which may be invalid, and returns MPI_ERR_NO_MEM.
[[gnu::cold]] int report_no_memory(const char* function, MPI_Comm comm);
/// The same for a window and a file. Each is defined with its kind.
[[gnu::cold]] int report_no_memory(const char* function, MPI_Win win);
[[gnu::cold]] int report_no_memory(const char* function, MPI_File file);

/// Naming a friend function here makes the compiler instantiate it.
template <auto function>
inline constexpr bool emitted = true;

/// The first argument that is a communicator, a window or a file.
inline MPI_Comm handler_owner() { return MPI_COMM_NULL; }
template <class First, class... Rest>
auto handler_owner(First first, Rest... rest) {
  if constexpr (std::is_same_v<First, MPI_Comm> || std::is_same_v<First, MPI_Win> ||
                std::is_same_v<First, MPI_File>) {
    return first;
  } else {
    return handler_owner(rest...);
  }
}

/// Other exceptions come from the program's own callbacks, and go back to it.
template <auto function, class... Arguments>
[[gnu::always_inline]] inline int run_entry(const char* name, Arguments... given) {
  try {
    return function(given...);
  } catch (const std::bad_alloc&) {
    return report_no_memory(name, handler_owner(given...));
  } catch (const std::length_error&) {
    return report_no_memory(name, handler_owner(given...));
  }
}

}  // namespace tagwire::mpi
