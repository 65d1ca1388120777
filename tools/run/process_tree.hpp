// Keeping track of all that a job has started.
#pragma once

#include <sys/types.h>

#include <vector>

namespace tagwire::run {

/// Makes orphaned descendants children of this process.
void adopt_orphans();

/// Kills and reaps children, and the children that this leaves us, until there are none. Spares
/// those in `spared_sessions`. Gives up, after a while, on any that will not die.
void kill_descendants(const std::vector<pid_t>& spared_sessions = {});

/// Dead or alive.
bool has_children();

/// None if it is gone.
std::vector<pid_t> children_of(pid_t process);

/// Whether `ancestor` started `process`, directly or not.
bool descends_from(pid_t process, pid_t ancestor);

}  // namespace tagwire::run
