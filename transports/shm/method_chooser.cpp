#include "transports/shm/method_chooser.hpp"

#include <algorithm>
#include <utility>

namespace tagwire::shm {
namespace {

/// After a change of method, the first messages pay for where the other one left the cache lines.
constexpr std::size_t warm_up = 2;
/// The rival has to cost less than this part of the settled method.
constexpr float winning_ratio = 0.95F;
/// A try ends after two messages that both cost this much more.
constexpr float hopeless_ratio = 1.25F;

/// In blocks. Each trial that changes nothing makes the pause four times as long.
constexpr int shortest_pause = 32;
constexpr int longest_pause = 512;
/// A lasting change in cost, as when a rank has moved to another core, ends the pause early.
constexpr float shift_ratio = 1.5F;
constexpr int lasting_blocks = 4;
constexpr int pause_despite_shift = 16;

/// More than a block, so that a neighbour's trial, which keeps it from staging, changes nothing.
constexpr int most_takeovers = 12;
constexpr int most_takeovers_in_trial = 3;

}  // namespace

bool MethodChooser::observe(const Observation& message) {
  const Duration interval = message.finished - std::exchange(last_finished_, message.finished);
  if (message.method != next()) return false;
  takeovers_ = message.taken_over ? takeovers_ + 1 : 0;
  if (takeovers_ >= (trying() ? most_takeovers_in_trial : most_takeovers)) return on_takeover();
  if (leaders_ || ++messages_ <= warm_up) return false;

  const std::size_t timed = messages_ - warm_up;
  costs_.at(timed - 1) = static_cast<float>(interval.count()) / static_cast<float>(message.length);
  if (trying() && timed == 2 &&
      std::min(costs_[0], costs_[1]) > hopeless_ratio * settled_costs_[costs_.size() - 2]) {
    return end_trial(false);
  }
  return timed == costs_.size() && on_block();
}

bool MethodChooser::on_takeover() {
  leaders_.reset();
  return end_trial(settled_ == Method::staged || settled_ == Method::pushed);
}

// Rank by rank, since a program's step may have several messages, with short and long times between
// them. The extremes are left out, as an interrupt may have made them.
bool MethodChooser::beats(const Costs& rival, const Costs& settled) {
  float rival_sum = 0;
  float settled_sum = 0;
  for (std::size_t rank = 1; rank + 1 < rival.size(); ++rank) {
    if (rival[rank] > settled[rank + 1]) return false;
    rival_sum += rival[rank];
    settled_sum += settled[rank];
  }
  return rival_sum < winning_ratio * settled_sum && rival[2] < settled[2] && rival[3] < settled[3];
}

bool MethodChooser::on_block() {
  messages_ = 0;
  std::sort(costs_.begin(), costs_.end());
  (trying() ? rival_costs_ : settled_costs_) = costs_;
  if (phase_ == Phase::settled) {
    if (trial_is_due()) phase_ = Phase::first_try;
    return false;
  }
  const bool rival_won = beats(rival_costs_, settled_costs_);
  if (!rival_won || phase_ == Phase::second_try) return end_trial(rival_won);
  phase_ = phase_ == Phase::first_try ? Phase::counter_check : Phase::second_try;
  return false;
}

bool MethodChooser::trial_is_due() {
  const float cost = settled_costs_[costs_.size() / 2];
  const bool shifted = cost > shift_ratio * cost_at_trial_ || shift_ratio * cost < cost_at_trial_;
  shifted_blocks_ = shifted ? shifted_blocks_ + 1 : 0;
  return ++blocks_ >=
         (shifted_blocks_ >= lasting_blocks ? std::min(pause_, pause_despite_shift) : pause_);
}

bool MethodChooser::end_trial(bool rival_won) {
  cost_at_trial_ = (rival_won ? rival_costs_ : settled_costs_)[costs_.size() / 2];
  if (rival_won) std::swap(settled_, rival_);
  pause_ = rival_won ? shortest_pause : std::clamp(4 * pause_, shortest_pause, longest_pause);
  phase_ = Phase::settled;
  messages_ = 0;
  takeovers_ = blocks_ = shifted_blocks_ = 0;
  return rival_won;
}

}  // namespace tagwire::shm
