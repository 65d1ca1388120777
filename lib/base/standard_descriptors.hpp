// Keeps the numbers 0, 1 and 2 away from the library and from what it loads.
#pragma once

#include <fcntl.h>
#include <unistd.h>

namespace tagwire {

/// Call before anything that may open a descriptor, or the program's output could end up in it.
/// Each closed one gets a placeholder, which fails reads and writes with EBADF as before, gives way
/// to dup2(), and is closed again by exec.
inline void reserve_standard_descriptors() {
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) >= 0) continue;
    const int placeholder = open("/", O_PATH | O_CLOEXEC);
    if (placeholder > STDERR_FILENO) close(placeholder);  // Another thread was quicker.
  }
}

}  // namespace tagwire
