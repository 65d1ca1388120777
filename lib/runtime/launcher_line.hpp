// A joined rank's dealings with its launcher, shared by all of the rank's queues and threads.
#pragma once

#include <atomic>
#include <mutex>

#include "lib/bootstrap/bootstrap.hpp"
#include "tagwire/job.hpp"

namespace tagwire {

class LauncherLine {
 public:
  explicit LauncherLine(Bootstrap& launcher) : launcher_(launcher) {}

  [[nodiscard]] const JobInfo& info() const { return launcher_.info(); }
  /// -1 once the launcher is gone.
  [[nodiscard]] int descriptor() const { return gone_ ? -1 : launcher_.descriptor(); }
  [[nodiscard]] bool gone() const { return gone_; }

  /// The name under which a rank publishes the address of its queue with this index.
  static std::string address_name(int queue);
  /// Throws Error.
  Address address_of(Rank rank, int queue);

  /// Takes the launcher's news, and keeps it for the three calls after this one.
  void listen();
  /// The ranks that have died, but for the first `known`.
  std::vector<Rank> deaths(std::size_t known);
  bool take_end_of_barrier();
  std::optional<std::uint32_t> question();
  /// Waits a little for the news, which may be on its way.
  bool has_died(Rank rank);

  /// A question gets only the first of its answers.
  void tell(const control::Report& report);

  // These two change only while no other thread calls a queue.
  Job::Wording wording;
  bool leaving = false;
  std::atomic<bool> address_given_out = false;  ///< So someone outside the job may yet send.

 private:
  Bootstrap& launcher_;
  std::mutex mutex_;
  News news_;
  std::atomic<bool> gone_ = false;
};

}  // namespace tagwire
