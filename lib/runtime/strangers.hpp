// Meeting the processes of other jobs, for a layer that carries their cards between them.
#pragma once

#include <string>
#include <vector>

#include "lib/transport/transport.hpp"
#include "tagwire/job.hpp"

namespace tagwire {

class LauncherLine;

namespace detail {

/// A view of a job. Any thread may call it, also from a callback. Only open_network() and card()
/// take the locks of the queues.
///
/// A stranger has one number, from the job's size on, in all queues. Each queue reaches the
/// stranger's of the same index, on first use. Every call that takes a number also takes a rank.
class TAGWIRE_API Strangers {
 public:
  /// While one exists, no wait of this process counts as part of a deadlock.
  class Expectation {
   public:
    explicit Expectation(LauncherLine& line);
    Expectation(const Expectation&) = delete;
    Expectation& operator=(const Expectation&) = delete;
    ~Expectation();

   private:
    LauncherLine& line_;
  };

  explicit Strangers(Job& job);

  /// The same for two processes if shared memory joins them.
  [[nodiscard]] std::uint64_t neighbourhood() const;
  /// Processes of different neighbourhoods both call this before they make their cards. Does
  /// nothing the second time. Throws Error.
  void open_network() const;

  /// All that another process needs to meet this one. It is as secret as a queue's address.
  [[nodiscard]] std::vector<std::byte> card() const;
  /// Gives the process its number, holds that once, and does not connect. A process that is known,
  /// be it only by a message, keeps its number. Throws Error if the card is malformed.
  [[nodiscard]] Rank meet(Bytes card) const;
  void hold(Rank number) const;
  /// What has been sent still arrives. After the last release, the number may pass to another
  /// process, though not while a message of this one is unreceived.
  void release(Rank number) const;

  // These throw Error for a number that has not been met.

  /// The same in every process.
  [[nodiscard]] Identity identity_of(Rank number) const;
  /// The same in every process, and for the processes of one node.
  [[nodiscard]] std::uint64_t node_key(Rank number) const;

  /// Such as "rank 2", or "rank 0 of job 3".
  [[nodiscard]] std::string name_of(Rank number) const;

  /// For a wait that a process may end which has not been met.
  [[nodiscard]] Expectation expect_callers() const { return Expectation{line_}; }

  [[nodiscard]] LauncherLine& line() const { return line_; }

 private:
  [[nodiscard]] Queue::Impl& queue(int index) const;

  Job& job_;
  LauncherLine& line_;
};

}  // namespace detail
}  // namespace tagwire
