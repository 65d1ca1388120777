// Keeps a waiting queue in touch with its launcher: reports long waits, answers questions about
// them, and passes on the deaths of other processes and the crowding of the node.
#pragma once

#include "lib/runtime/launcher_line.hpp"
#include "lib/runtime/queue_dump.hpp"

namespace tagwire {

/// All of it needs the queue's lock.
class HangReporter final : public WaitObserver {
 public:
  HangReporter(LauncherLine& its_line, Engine& engine, Waiter& waiter)
      : line(its_line), engine_(engine), waiter_(waiter) {}

  [[nodiscard]] int descriptor() const override { return line.descriptor(); }
  Verdict observe(const Stay& stay) override;
  bool pass_on_news() override;

  LauncherLine& line;

 private:
  [[nodiscard]] bool is_stuck(const Stay& stay) const;
  Verdict keep_in_touch(const Stay& stay);
  /// Returns whether anything happened.
  bool follow_strangers();

  Engine& engine_;
  Waiter& waiter_;
  std::size_t deaths_passed_on_ = 0;
  std::uint64_t reported_activity_ = 0;
  std::uint64_t strangers_version_ = 0;
  bool launcher_found_crowd_ = line.info().crowded;
  Instant next_look_for_awaited_{};
};

}  // namespace tagwire
