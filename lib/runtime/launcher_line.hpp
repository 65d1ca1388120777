// A joined rank's dealings with its launcher, shared by all of the rank's queues and threads.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "lib/base/system.hpp"
#include "lib/bootstrap/bootstrap.hpp"
#include "lib/queue/stranger_table.hpp"
#include "tagwire/job.hpp"

namespace tagwire {

class LauncherLine {
 public:
  explicit LauncherLine(Bootstrap& launcher)
      : strangers(std::make_shared<StrangerTable>(launcher.info().size)), launcher_(launcher) {}

  [[nodiscard]] const JobInfo& info() const { return launcher_.info(); }
  /// -1 once the launcher is gone.
  [[nodiscard]] int descriptor() const { return gone_ ? -1 : launcher_.descriptor(); }
  [[nodiscard]] bool gone() const { return gone_; }

  /// The name under which a rank publishes the address of its queue with this index.
  static std::string address_name(int queue);
  /// Throws Error.
  Address address_of(Rank rank, int queue);
  /// Under this name, a rank of a job on several nodes publishes its `node`.
  static constexpr std::string_view node_name = "node";
  /// Throws Error.
  std::uint64_t node_of(Rank rank);

  /// Takes the launcher's news, and keeps it for the three methods below.
  void listen();
  /// The ranks that have died, but for the first `known`.
  std::vector<Rank> deaths(std::size_t known);
  bool take_end_of_barrier();
  std::optional<std::uint32_t> question();
  /// For a peer that cannot be reached. Waits a little for the news, which may be on its way.
  bool has_died(Rank rank);
  /// Whether the launcher has more ranks on this node than there are free cores.
  [[nodiscard]] bool launcher_finds_crowd() const { return crowded_; }
  /// The same, or because of the strangers here.
  [[nodiscard]] bool is_crowded() const;

  /// A question gets only the first of its answers.
  void tell(const control::Report& report);

  /// Asks for a further job, and returns a ticket. Throws Error.
  std::uint32_t start_spawn(control::SpawnRequest request);
  /// Does not wait. Gives an empty text once all of that job's ranks have entered their first
  /// barrier, or else why it has failed and been ended.
  std::optional<std::string> take_spawn_outcome(std::uint32_t ticket);

  // These two change only while no other thread calls a queue.
  Job::Wording wording;
  bool leaving = false;

  const std::shared_ptr<StrangerTable> strangers;
  const std::uint64_t node = node_id();
  std::uint64_t neighbourhood = 0;  ///< Set as the job is joined, as is the next.
  Rank universe_size = 0;  ///< The setting, or else the launcher's; at least the job's size.

 private:
  [[nodiscard]] bool has_heard_of_death(Rank rank);

  Bootstrap& launcher_;
  std::mutex mutex_;
  News news_;
  std::uint32_t last_ticket_ = 0;
  std::map<std::uint32_t, std::string> spawn_outcomes_;
  std::atomic<bool> gone_ = false;
  std::atomic<bool> crowded_ = launcher_.info().crowded;
};

}  // namespace tagwire
