// Whether the program was written for the fault-tolerance calls. Others cannot acknowledge a
// failure, and expect a receive from any source to report it once.
#pragma once

namespace tagwire::mpi {

/// True if it has made such a call, or if it or one of its libraries is linked against one. A
/// failure may come before the first call, so that alone would not do.
bool program_uses_ulfm();
void note_ulfm_call();

}  // namespace tagwire::mpi
