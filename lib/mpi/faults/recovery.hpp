// Runs the agreements and revocations of one VCI's communicators, from the queue's callbacks.
#pragma once

#include <unistd.h>

#include <deque>
#include <functional>
#include <map>
#include <unordered_map>

#include "lib/api/fault_access.hpp"
#include "lib/mpi/faults/letter.hpp"

namespace tagwire::mpi {

/// Rises whenever a failure has begun to hold up the receives from any source of a communicator.
inline constinit std::atomic<unsigned> wildcard_holds = 0;
/// Whether any communicator has had such a receive.
inline constinit std::atomic<bool> wildcards_used = false;

/// Any thread may call the public methods, which take the Guard.
class Recovery {
 public:
  /// Runs under the Guard.
  using Decided = std::function<void(const Vote& decision)>;

  explicit Recovery(Queue& queue);
  Recovery(const Recovery&) = delete;
  Recovery& operator=(const Recovery&) = delete;
  ~Recovery();

  /// A communicator of the program's is listed for as long as it has its contexts.
  void list(Communicator& comm);
  void unlist(Communicator& comm);

  void revoke(Communicator& comm);
  /// That of either of its contexts, if it is still there.
  void revoke(Context context);

  /// Adds to `vote` what this rank knows of failures.
  void agree(Communicator& comm, Vote vote, Decided decided);

  /// Brings `comm.faults` up to date with the queue.
  void look_for_failures(Communicator& comm);
  /// Returns how many are acknowledged.
  int acknowledge(Communicator& comm, int most);

  /// Waits for all that this rank has begun. It joins no revocation from now on. A forked child
  /// waits for nothing.
  void finish();

 private:
  class Run;
  using Key = std::tuple<Context, Topic, std::uint32_t>;
  using Runs = std::map<Key, std::unique_ptr<Run>>;

  void serve();
  void on_letter(Rank source, Context context, Letter letter);
  void on_gone(Rank rank, Errc why);
  /// Null if there is none.
  CommunicatorHold hold(Context context);

  void hear_of_revocation(Context context, std::uint32_t number);
  void join_revocation(Communicator& comm, std::uint32_t number);
  void start(const Key& key, Communicator& comm, std::optional<Vote> vote, Decided decided);
  void advance(const Key& key);
  void advance_all();
  void hear_of_failures(Communicator& comm, Rank source, std::span<const int> ranks);
  void add_failed(Communicator& comm, std::span<const int> ranks);

  Queue& queue_;
  detail::FaultAccess access_;
  std::unordered_map<Context, Communicator*> listed_;
  Runs runs_;
  /// Votes for agreements that this rank has yet to begin, and failures in communicators that it
  /// has yet to make.
  std::multimap<Key, std::pair<Rank, Agreement::Message>> early_;
  /// The latest revocations of communicators that it has freed, or is still making.
  std::deque<std::pair<Context, std::uint32_t>> missed_;
  bool finishing_ = false;
  pid_t owner_ = getpid();
};

inline Recovery& recovery_of(const Communicator& comm) { return *comm.vci().recovery; }

/// Before the job is left, since other ranks may depend on this one to hear of a revocation.
void finish_revocations();

}  // namespace tagwire::mpi
