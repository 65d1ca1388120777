// Receiving operands and combining them in rank order.
#pragma once

#include <array>

#include "lib/mpi/collectives/methods.hpp"

namespace tagwire::mpi {

/// Scratch for operands that are no longer than `model`. Each room is made when it is first used.
class Rooms {
 public:
  Rooms(Schedule& schedule, Elements model) : schedule_(schedule), model_(std::move(model)) {}

  /// Room number `index`, for as many elements as `operand` has.
  [[nodiscard]] Elements at(int index, const Elements& operand) {
    for (; made_ <= index; ++made_) bases_[made_] = schedule_.scratch_like(model_).base();
    return {bases_[index], operand.count(), operand.type()};
  }

 private:
  static_assert(Method::max_reduction_radix <= max_window && 4 * pipeline_window <= max_window);

  Schedule& schedule_;
  Elements model_;
  std::array<std::byte*, max_window> bases_;
  int made_ = 0;
};

/// The reduction of a run of consecutive ranks, which grows at either end. It starts as the input,
/// which is never written, and moves to `home` with the first operand.
class Accumulator {
 public:
  Accumulator(Schedule& schedule, const Operation& operation, Elements input, Elements home)
      : schedule_(schedule),
        operation_(operation),
        value_(std::move(input)),
        home_(std::move(home)) {}

  [[nodiscard]] const Elements& value() const { return value_; }

  void absorb(const Elements& operand, bool of_lower_ranks) {
    schedule_.reduce(operation_, of_lower_ranks ? operand : value_,
                     of_lower_ranks ? value_ : operand, home_);
    value_ = home_;
  }

  /// Waits for all transfers, and absorbs what `peer` sent.
  void absorb_from(int peer, const Elements& room, bool of_lower_ranks) {
    schedule_.recv(peer, room);
    schedule_.fence();
    absorb(room, of_lower_ranks);
  }

  /// The same for `count` adjoining runs, of which this is the one at `own`. Neighbours merge in
  /// pairs, so that every radix has the brackets of radix two.
  template <class PeerAt>
  void absorb_all(int count, int own, const PeerAt& peer_at, Rooms& rooms) {
    const auto room = [&](int place) { return rooms.at(place < own ? place : place - 1, value_); };
    for (int place = 0; place < count; ++place) {
      if (place != own) schedule_.recv(peer_at(place), room(place));
    }
    schedule_.fence();
    for (int width = 1; width < count; width *= 2) {
      for (int middle = width; middle < count; middle += 2 * width) {
        // Each side's value is in its last room, unless it is ours.
        const int low = middle - 1;
        const int high = std::min(middle + width, count) - 1;
        if (own < middle - width || own > high) {
          schedule_.reduce(operation_, room(low), room(high), room(high));
        } else {
          absorb(room(own < middle ? high : low), own >= middle);
        }
      }
    }
  }

 private:
  Schedule& schedule_;
  const Operation& operation_;
  Elements value_;
  Elements home_;
};

}  // namespace tagwire::mpi
