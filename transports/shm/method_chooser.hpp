// Chooses between two methods for one kind of large message, by trying both now and then.
//
// A message's cost is the time since the one before it, for each byte. That includes what the
// program then pays for having its buffers in another core's cache, which timing the copy would
// miss. Costs are compared in blocks of messages. The rival takes over only if it wins a block, the
// settled method loses the next, and the rival wins one more. So where the program's own time
// drowns the difference, the first choice stands.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "lib/base/clock.hpp"

namespace tagwire::shm {

/// How a read is copied; see copier.hpp.
enum class Method : std::uint8_t { direct, shared, staged, pushed };

class MethodChooser {
 public:
  struct Observation {
    Method method;
    Instant finished;
    std::size_t length;
    bool taken_over = false;  ///< It was to be staged or pushed, but the two sides did not meet.
  };

  MethodChooser(Method first, Method rival) : settled_(first), rival_(rival) {}

  /// For the next message.
  [[nodiscard]] Method next() const { return leaders_.value_or(trying() ? rival_ : settled_); }
  /// Returns whether the settled method has changed.
  bool observe(const Observation& message);
  /// Leaves the choice to a peer from here on, unless that leads to takeovers.
  void follow(Method method) { leaders_ = method; }

 private:
  enum class Phase : std::uint8_t { settled, first_try, counter_check, second_try };
  /// Of a block's messages after its warm-up; sorted once it is complete.
  using Costs = std::array<float, 6>;

  [[nodiscard]] bool trying() const {
    return phase_ == Phase::first_try || phase_ == Phase::second_try;
  }
  static bool beats(const Costs& rival, const Costs& settled);
  bool on_takeover();
  bool on_block();
  [[nodiscard]] bool trial_is_due();
  bool end_trial(bool rival_won);

  Method settled_;
  Method rival_;
  std::optional<Method> leaders_;
  Phase phase_ = Phase::settled;
  Instant last_finished_{};
  Costs costs_{};
  Costs settled_costs_{};
  Costs rival_costs_{};
  float cost_at_trial_ = 0;
  std::size_t messages_ = 0;  ///< In this block.
  int takeovers_ = 0;         ///< In a row.
  int blocks_ = 0;            ///< Since the last trial.
  int shifted_blocks_ = 0;    ///< In a row, whose cost was far from `cost_at_trial_`.
  int pause_ = 2;             ///< Blocks between trials.
};

}  // namespace tagwire::shm
