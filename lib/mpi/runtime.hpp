// The little that MPI keeps per process, and the lock that only MPI_THREAD_MULTIPLE pays for.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string_view>

#include "lib/base/node_layout.hpp"
#include "tagwire/queue.hpp"

namespace tagwire {
class Job;
}

namespace tagwire::mpi {

struct Vci;

struct Runtime {
  bool running = false;  ///< The job has been joined, and not yet left.
  std::span<Vci> vcis;   ///< One for each of its queues.
  bool threaded = false;
  bool crowded = false;        ///< See Job::crowded().
  std::recursive_mutex mutex;  ///< Freeing one object may free others.
  NodeLayout nodes;            ///< Of the job's ranks.
  std::uint64_t job_key = 0;
  std::uint64_t neighbourhood = 0;            ///< See Strangers::neighbourhood().
  std::atomic<bool> meets_strangers = false;  ///< Or ever has: see other_jobs.hpp.
  std::span<Vci> former_vcis;  ///< Those that MPI_Finalize has closed, if a session has followed.
};

inline constinit Runtime runtime;

/// Protects the tables that no send or receive changes. Never held while waiting or calling the
/// user.
class Guard {
 public:
  Guard() : locked_(runtime.threaded) {
    if (locked_) [[unlikely]]
      runtime.mutex.lock();
  }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() {
    if (locked_) [[unlikely]]
      runtime.mutex.unlock();
  }

 private:
  bool locked_;
};

class Call;

/// MPI_Init and each session enter, and the first joins the job. False is as for Call's checks.
[[nodiscard]] bool enter_runtime(Call& call, bool threaded);
void leave_runtime(Call& call);

/// Once it has been joined.
Job& own_job();

/// Why MPI cannot be used now.
std::string_view why_not_running();

/// Ends every rank, this one included, with `code` as the job's exit status.
[[noreturn]] void abort_job(int code, std::string_view reason);

}  // namespace tagwire::mpi
