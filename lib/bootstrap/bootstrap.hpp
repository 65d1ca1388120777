// What a rank needs from whoever launched it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "lib/base/bytes.hpp"
#include "lib/base/clock.hpp"
#include "lib/bootstrap/report.hpp"
#include "lib/bootstrap/spawn_request.hpp"
#include "tagwire/types.hpp"

namespace tagwire {

struct JobInfo {
  Rank rank = 0;
  Rank size = 1;
  Rank local_rank = 0;      ///< Among the ranks on this node.
  Rank local_size = 1;      ///< The number of ranks on this node.
  int program = 0;          ///< Which of the launcher's programs this rank runs.
  std::uint64_t key = 0;    ///< Random, and the same on all ranks.
  bool crowded = false;     ///< Ranks outnumber the cores that they share, so nobody should spin.
  pid_t launcher = 0;       ///< An ancestor of all ranks on this node, or 0.
  bool keep_going = false;  ///< The launcher tells of dead ranks instead of ending the job.
  /// The launcher wants a report of any wait that is stuck for this long.
  Duration patience = Duration::max();
  std::uint64_t universe = 0;  ///< The same in a job and in all that descend from it by spawn().
  int job_number = 1;          ///< Among those, in the order of their starts.
  Rank universe_size = 1;      ///< How many ranks the launcher has room for.
  std::vector<std::byte> parent_value;  ///< From the SpawnRequest; empty if there was none.
};

/// What the launcher has said unasked.
struct News {
  struct Death {
    std::uint64_t job_key;
    Rank rank;
  };
  struct Spawn {
    std::uint32_t ticket;
    std::string failure;  ///< Empty if all of the new job's ranks have entered a barrier.
  };

  bool barrier_passed = false;
  std::vector<Rank> died;
  std::optional<std::uint32_t> question;  ///< Its round.
  std::vector<Death> died_elsewhere;      ///< In the universe's other jobs.
  std::optional<bool> crowded;            ///< As those start and end on this node.
  std::vector<Spawn> spawns;
};

/// Any method but abort() throws Error if the launcher is gone. Only abort() may be called while
/// another thread is in a method.
class Bootstrap {
 public:
  virtual ~Bootstrap() = default;

  [[nodiscard]] virtual const JobInfo& info() const = 0;

  /// Makes `value` available to lookup() on every rank after the next barrier.
  virtual void publish(std::string_view name, Bytes value) = 0;
  /// Is answered on this node, and never waits for `rank`. Throws Error if there is no such value.
  virtual std::vector<std::byte> lookup(Rank rank, std::string_view name) = 0;

  /// A barrier in two halves, so that the rank can make progress (and look up) in between.
  virtual void enter_barrier(std::uint64_t vote) = 0;
  [[nodiscard]] virtual bool barrier_passed() = 0;
  /// Empty if all ranks entered the last barrier with the same vote. Otherwise a number for each
  /// rank, which is the same for equal votes. If ranks are on several nodes, that may stand in for
  /// the vote. Either all ranks call this once after a barrier, or none does.
  virtual std::vector<std::int32_t> take_node_ids() = 0;
  /// Readable when hear() may have news; -1 if there never is any.
  [[nodiscard]] virtual int descriptor() const = 0;
  /// Does not wait.
  virtual News hear() { return {}; }
  virtual void tell(const control::Report& /*report*/) {}

  /// Asks for a further job, and does not wait. The news tells the outcome under `ticket`.
  // NOLINTNEXTLINE(performance-unnecessary-value-param): overriders change it.
  virtual void spawn(std::uint32_t /*ticket*/, control::SpawnRequest /*request*/) {
    throw Error(Errc::bad_argument, "this launcher cannot spawn");
  }

  /// Says that this rank's exit is now orderly.
  virtual void finalize() = 0;
  /// Undoes finalize(), and takes next_key(). Barriers then wait for every rank that has not
  /// exited.
  virtual void rejoin() = 0;
  /// Returns once the launcher knows, or is gone.
  virtual void abort(int code, std::string_view reason) noexcept = 0;
};

/// Bootstrap::take_node_ids() for these votes.
inline std::vector<std::int32_t> node_ids_of(std::span<const std::uint64_t> votes) {
  std::map<std::uint64_t, std::int32_t> numbers;
  std::vector<std::int32_t> node_ids;
  for (const std::uint64_t vote : votes)
    node_ids.push_back(numbers.try_emplace(vote, numbers.size()).first->second);
  if (numbers.size() == 1) node_ids.clear();
  return node_ids;
}

/// A job's key once it is joined again, so that no new queue meets an old one that is still
/// closing.
inline std::uint64_t next_key(std::uint64_t key) { return key + 0x9e3779b97f4a7c15; }

/// The job's exit status after an abort. It has eight bits, and 256 must not read as success.
inline int exit_status_of_abort(int code) {
  return code != 0 && (code & 0xff) == 0 ? 1 : code & 0xff;
}

/// What the PMIx module exports. The caller owns the result. Throws Error.
using OpenBootstrap = Bootstrap*();

namespace detail {
/// Joins the launcher that the environment names, or makes a job of one if there is none.
/// Exported, so that a process that uses both libraries joins once.
TAGWIRE_API std::unique_ptr<Bootstrap> open_bootstrap();
}  // namespace detail
using detail::open_bootstrap;

}  // namespace tagwire
