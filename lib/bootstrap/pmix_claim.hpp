// Which process is the rank, among all that inherit a PMIx launcher's variables. The launcher would
// take each of them for it.
#pragma once

namespace tagwire {

/// The first process to call this holds the rank until it exits. False in a process that the holder
/// started. Throws Error in any other.
bool claim_pmix_rank();

}  // namespace tagwire
