// Starting a thread of the library's own.
#pragma once

#include <system_error>
#include <thread>

#include "lib/base/system.hpp"

namespace tagwire {

/// The thread never takes the application's signals. Throws Error.
template <class Run>
std::thread start_thread(const Run& run) try {
  const SignalsBlocked blocked;
  return std::thread{run};
} catch (const std::system_error& error) {
  errno = error.code().value();
  throw_system_error("start a thread");
}

}  // namespace tagwire
