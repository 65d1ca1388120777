#include "lib/mpi/collectives/halving.hpp"

#include "lib/mpi/collectives/accumulator.hpp"
#include "lib/mpi/collectives/tree.hpp"

namespace tagwire::mpi {
namespace {

/// The data has a block for each player. In a round, those whose numbers differ in one digit hold
/// the same run of blocks, and each keeps a share. So a player ends with the block whose number has
/// its digits in reverse.
class Halving {
 public:
  /// A `root` plays for its pair. With `by_owners`, a block is the parts of a player's ranks, and
  /// otherwise one part.
  Halving(Schedule& schedule, int radix, int root, bool by_owners)
      : schedule_(schedule),
        players_(schedule.size()),
        player_(players_.player_of(schedule.rank())),
        radix_(radix),
        root_(root),
        by_owners_(by_owners) {}

  [[nodiscard]] Runs blocks_of(const Elements& data) const {
    return Runs{Parts::dividing(data, players_.count)};
  }
  [[nodiscard]] bool plays() const { return rank_of(player_) == schedule_.rank(); }
  [[nodiscard]] bool paired() const { return player_ < players_.pairs; }
  [[nodiscard]] int partner() const { return schedule_.rank() ^ 1; }

  /// Gives the buffer in which this rank's block is complete: `result`, or without one some
  /// scratch.
  Runs reduce(const Operation& operation, const Runs& input, const Elements* result) const {
    const Elements whole = blocks(input, 0, players_.count);
    if (!plays()) {
      schedule_.send(partner(), whole);
      schedule_.fence();
      return input;
    }
    const Round first = round_at(1);
    const Elements longest = share(input, first, first.own);
    const Runs home = result != nullptr ? input.in(*result)
                      : paired()        ? input.in(schedule_.scratch_like(whole))
                                        : input.in(schedule_.scratch_like(longest),
                                                   first_part_of(first.own * first.share));
    if (paired()) {
      Accumulator{schedule_, operation, whole, blocks(home, 0, players_.count)}.absorb_from(
          partner(), schedule_.scratch_like(whole), partner() < schedule_.rank());
    }
    Rooms rooms{schedule_, longest};
    for (int width = 1; width < players_.count; width *= radix_) {
      const Round round = round_at(width);
      const Runs& value = width == 1 && !paired() ? input : home;
      for_each_other(round, [&](int place) {
        schedule_.send(peer(round, place), share(value, round, place));
      });
      Accumulator{schedule_, operation, share(value, round, round.own),
                  share(home, round, round.own)}
          .absorb_all(
              round.count, round.own, [&](int place) { return peer(round, place); }, rooms);
    }
    return home;
  }

  void allgather(const Runs& home) const {
    for (int width = last_width(); width > 0; width /= radix_) {
      const Round round = round_at(width);
      for_each_other(round, [&](int place) {
        schedule_.send(peer(round, place), share(home, round, round.own));
        schedule_.recv(peer(round, place), share(home, round, place));
      });
      schedule_.fence();
    }
  }

  void gather(const Runs& home) const {
    for (int width = last_width(); width > 0; width /= radix_) {
      const Round round = round_at(width);
      const int collector = players_.player_of(root_) / width % round.count;
      if (collector != round.own) {
        return schedule_.send(peer(round, collector), share(home, round, round.own));
      }
      for_each_other(
          round, [&](int place) { schedule_.recv(peer(round, place), share(home, round, place)); });
      schedule_.fence();
    }
  }

  /// Each part goes from the player that has its block to its rank.
  void hand_out(const Runs& home, const Elements& result) const {
    const Round last = round_at(last_width());
    const int block = last.first + last.own;
    for (int rank = first_part_of(block); plays() && rank < first_part_of(block + 1); ++rank) {
      rank == schedule_.rank() ? schedule_.copy(home[rank], result)
                               : schedule_.send(rank, home[rank]);
    }
    int holder = 0;
    for (int width = 1; width < players_.count; width *= radix_) {
      const Round round = round_at(width);
      holder += player_ / round.share % round.count * width;
    }
    if (rank_of(holder) != schedule_.rank()) schedule_.recv(rank_of(holder), result);
    schedule_.fence();
  }

 private:
  struct Round {
    int width;  ///< The value of the digit.
    int count;  ///< Of the players that meet.
    int own;    ///< Our place among them.
    int first;  ///< Of their blocks.
    int share;  ///< How many each keeps.
  };

  [[nodiscard]] Round round_at(int width) const {
    const int count = std::min(radix_, players_.count / width);
    int first = 0;
    for (int lower = 1; lower < width; lower *= radix_) {
      first += player_ / lower % radix_ * (players_.count / (lower * radix_));
    }
    return {width, count, player_ / width % count, first, players_.count / (width * count)};
  }
  [[nodiscard]] int last_width() const {
    int width = 1;
    while (width * radix_ < players_.count) width *= radix_;
    return width;
  }
  /// Not all start with the same one.
  template <class Visit>
  static void for_each_other(const Round& round, const Visit& visit) {
    for (int step = 1; step < round.count; ++step) visit(round.own ^ step);
  }

  [[nodiscard]] int rank_of(int player) const {
    return root_ != nobody && players_.player_of(root_) == player ? root_
                                                                  : players_.rank_of(player);
  }
  [[nodiscard]] int peer(const Round& round, int place) const {
    return rank_of(player_ + (place - round.own) * round.width);
  }
  [[nodiscard]] int first_part_of(int block) const {
    return by_owners_ ? players_.first_rank_of(block) : block;
  }
  [[nodiscard]] Elements blocks(const Runs& data, int first, int count) const {
    return data.run(first_part_of(first), first_part_of(first + count) - first_part_of(first));
  }
  [[nodiscard]] Elements share(const Runs& data, const Round& round, int place) const {
    return blocks(data, round.first + place * round.share, round.share);
  }

  Schedule& schedule_;
  Players players_;
  int player_;
  int radix_;
  int root_;
  bool by_owners_;
};

}  // namespace

void halving_reduce(Schedule& schedule, int radix, const Operation& operation, const Elements& mine,
                    const Elements& result, int root) {
  const Halving halving{schedule, radix, root, false};
  const Runs home = halving.reduce(operation, halving.blocks_of(mine),
                                   schedule.rank() == root ? &result : nullptr);
  if (halving.plays()) halving.gather(home);
}

void halving_allreduce(Schedule& schedule, int radix, const Operation& operation,
                       const Elements& mine, const Elements& result) {
  const Halving halving{schedule, radix, nobody, false};
  const Runs home = halving.reduce(operation, halving.blocks_of(mine), &result);
  if (!halving.plays()) return schedule.recv(halving.partner(), result);
  halving.allgather(home);
  if (halving.paired()) schedule.send(halving.partner(), result);
}

void halving_reduce_scatter(Schedule& schedule, int radix, const Operation& operation,
                            const Runs& input, const Elements& result) {
  const Halving halving{schedule, radix, nobody, true};
  halving.hand_out(halving.reduce(operation, input, nullptr), result);
}

}  // namespace tagwire::mpi
