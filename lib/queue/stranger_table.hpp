// The processes outside the job that a process knows. Each has one number for all of its queues.
//
// A number lasts while the layer above holds it or a queue has a peer for it, and then goes to the
// next stranger. A queue keeps a peer until that has ended, so two that let go of each other can
// meet again with no new connection.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "lib/queue/card.hpp"

namespace tagwire {

/// Any thread may call it, under any lock.
class StrangerTable {
 public:
  struct Profile {
    Card card;
    /// It has our launcher, which tells of its death and sees its waits. The first queue watches
    /// over the others, and its verdict holds for all.
    bool related;
  };

  explicit StrangerTable(Rank first_number) : next_number_(first_number) {}

  // For the layer above.

  /// From now on those who connect to us have come by our card, and need not be kept.
  void note_card_given() { card_given_ = true; }
  /// From now on anyone may send to us, and the program may use its number for ever.
  void note_address_given() { address_given_ = true; }
  /// Counts the waits that an unknown process may end.
  void expect_callers(int more) { expecting_ += more; }

  /// Holds it once.
  Rank meet(Profile profile);
  /// These two ignore a number that names nobody.
  void hold(Rank number);
  void release(Rank number);
  /// Also for one that we have yet to meet.
  void note_death(const Identity& identity);
  /// All queues have closed, and new ones follow. Only the holds and the deaths carry over.
  void forget_queues();

  /// any_source if it is unknown.
  [[nodiscard]] Rank find(const Identity& identity) const;
  [[nodiscard]] std::vector<Rank> held() const;
  [[nodiscard]] bool is_dead(Rank number) const;
  /// Null unless it has been met.
  [[nodiscard]] std::shared_ptr<const Profile> profile_of(Rank number) const;
  /// What follows "rank" in a message, such as "2 of job 3". For any number.
  [[nodiscard]] std::string designation_of(Rank number) const;
  /// Whether a process that our launcher does not know of may yet send to us.
  [[nodiscard]] bool is_open_to_outsiders() const;
  /// Whether the living that are held on this node leave it no `spare` cores, or say so themselves.
  [[nodiscard]] bool crowd(std::uint64_t node, long spare) const;

  // For the queues, each by its index.

  /// Zero until the first is met. It rises with all that could change the answers below.
  [[nodiscard]] std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }

  /// The queue has a peer for it, until stop_using(). One that is `kept` is wanted for ever.
  Rank use(const Identity& identity, int queue, bool kept);
  /// The same for a number, if it has been met.
  std::optional<Identity> use(Rank number, int queue);
  [[nodiscard]] bool is_wanted(Rank number) const;
  void stop_using(Rank number, int queue);
  /// The queue's peer has ended, and has `died` unless that was orderly.
  void note_end(Rank number, int queue, bool died);

  /// Each of the dead once, as soon as it matters to that queue.
  std::vector<Identity> take_deaths(int queue);
  /// The unrelated ones that the first queue has no peer for, though they may be alive.
  [[nodiscard]] std::vector<Rank> unwatched() const;
  void ask_to_watch(Rank number);
  /// Those of unwatched() that have been asked for.
  [[nodiscard]] std::vector<Rank> to_watch() const;

 private:
  using Queues = std::uint64_t;  ///< A bit for each.

  struct Entry {
    [[nodiscard]] bool is_unrelated_and_alive() const {
      return profile && !profile->related && !ended;
    }
    [[nodiscard]] bool is_unwatched() const { return is_unrelated_and_alive() && (users & 1) == 0; }

    Identity identity;
    std::shared_ptr<const Profile> profile{};
    std::size_t holds = 0;
    Queues users = 0;
    Queues told_of_death = 0;
    bool kept = false;
    bool ended = false;
    bool dead = false;
    bool watch_wanted = false;
  };
  using Entries = std::map<Rank, Entry>;

  Entries::iterator find_or_add(const Identity& identity);
  void drop_if_idle(Entries::iterator entry);
  template <class Test>
  [[nodiscard]] std::vector<Rank> those(const Test& test) const;

  mutable std::mutex mutex_;
  Entries entries_;
  std::map<Identity, Rank> numbers_;
  std::set<Rank> free_numbers_;
  Rank next_number_;
  std::vector<Identity> early_deaths_;  ///< The latest of those that we had not met.
  std::atomic<std::uint64_t> version_ = 0;
  std::atomic<int> expecting_ = 0;
  std::atomic<bool> card_given_ = false;
  std::atomic<bool> address_given_ = false;
};

}  // namespace tagwire
