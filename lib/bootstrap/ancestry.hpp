// Who started a process.
#pragma once

#include <sys/types.h>

#include <vector>

namespace tagwire {

/// Its parent, that one's parent and so on, as far as /proc shows them.
std::vector<pid_t> ancestors_of(pid_t process);

}  // namespace tagwire
