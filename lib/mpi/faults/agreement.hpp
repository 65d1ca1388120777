// Uniform consensus among ranks of which any may die, on a tree that closes over the gaps.
//
// Votes go up. The root proposes their sum, which goes down, and acknowledgements come up. Only
// once every living rank holds the proposal does the root commit it. So a rank that takes a dead
// root's place holds whatever anyone has committed, and a rank that has finished need remember
// nothing: to one that still shows it a proposal it answers `commit`.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "lib/mpi/communicators/communicator.hpp"

namespace tagwire::mpi {

/// What one rank brings to an agreement, or several together.
struct Vote {
  void add(const Vote& other);

  std::array<int, 2> flags{~0, ~0};  ///< Of each group of an inter-communicator, ANDed.
  ContextId context_id{};            ///< As settled().
  std::vector<int> failed{};         ///< That any knows of, in rising order.
  std::vector<int> acknowledged{};   ///< By all, likewise.
};

/// One rank's part. It sends and reads no clock by itself, and is told when to look again.
class Agreement {
 public:
  enum class Kind : std::uint8_t {
    vote,
    proposal,
    acknowledgement,  ///< The sender and all below it hold this proposal.
    commit,
    absent,  ///< The sender will never take part, and is to be passed over.
  };

  struct Message {
    Kind kind;
    int round;  ///< The rank that has proposed `value`. Not of a vote.
    Vote value;
  };

  class Members {
   public:
    /// Once true, it stays so. It must in time be true of a dead rank, and of any that a
    /// neighbour passes over.
    [[nodiscard]] virtual bool is_gone(int rank) = 0;
    /// Comes for the parent and each child whenever the place has been worked out, and before
    /// anything is sent to them.
    virtual void share_failures(int neighbour) = 0;
    /// In order, and without loss while both live.
    virtual void send(int to, const Message& message) = 0;

   protected:
    ~Members() = default;
  };

  /// With no vote, there is nothing to choose: the ranks only make sure that all have heard of it.
  /// They may then join when they first get a message.
  Agreement(Members& members, int rank, int size, std::optional<Vote> vote);

  void take(int from, Message message);
  /// Call this at the start, after each take(), and whenever a rank has gone. True once decided,
  /// which ends its use.
  [[nodiscard]] bool advance();
  [[nodiscard]] const Vote& decision() const { return value_; }

 private:
  static constexpr int radix = 4;
  static constexpr int none = -1;

  /// What has passed between this rank and another.
  struct Contact {
    std::optional<Vote> vote;
    int acknowledged = none;
    int proposed = none;  ///< The latest round that it is known to have, or has been sent.
    bool awaits_commit = false;
    bool absent = false;
  };

  /// This rank's place among those that are not gone.
  struct Place {
    int parent = none;
    std::vector<int> children;
    std::vector<int> passed_over;
  };

  [[nodiscard]] bool is_gone(int rank);
  [[nodiscard]] int find_parent();
  void find_children(int top, Place& place);
  /// Each is true if the root has heard from all.
  bool gather_votes(const Place& place);
  bool gather_acknowledgements(const Place& place);
  void report_to(int parent, Kind kind, const Vote& value);

  Members& members_;
  int rank_;
  int size_;
  int round_;   ///< Of the proposal that this rank holds.
  Vote value_;  ///< Its own vote until it holds one.
  bool committed_ = false;
  std::pair<int, int> reported_{none, none};  ///< To which parent, and in which round.
  std::map<int, Contact> contacts_;
};

}  // namespace tagwire::mpi
