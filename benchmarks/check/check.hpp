// tagwire-bench --check: tries every transport and protocol between two ranks, and writes a report.
// Unlike the benchmarks, it is for tagwire alone.
#pragma once

#include <string>
#include <string_view>

namespace bench::check {

/// Call before MPI_Init. Keeps the ranks' own talk off the devices that are on trial, unless the
/// user has chosen transports or devices.
void prefer_plain_transports();

/// Call on both ranks. Ends within about `seconds`, and returns rank 0's exit status.
int run_check(int rank, double seconds, const std::string& report_path);

/// With this as its only argument the program is one end of a trial, and makes no MPI call.
inline constexpr std::string_view trial_flag = "--check-trial";

/// Talks to its parent in lines of JSON on descriptor 0. It reads its order, writes its address,
/// reads the other end's, and writes its outcome. Returns the exit status.
int run_trial();

}  // namespace bench::check
