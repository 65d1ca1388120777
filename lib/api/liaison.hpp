// Keeps a waiting queue in touch with its launcher: reports long waits, answers questions about
// them, and passes on the deaths of other ranks.
#pragma once

#include "lib/api/launcher_line.hpp"
#include "lib/api/picture.hpp"

namespace tagwire {

/// All of it needs a turn of the waiter.
class Liaison final : public Overseer {
 public:
  Liaison(LauncherLine& its_line, Engine& engine, Waiter& waiter)
      : line(its_line), engine_(engine), waiter_(waiter) {}

  [[nodiscard]] int descriptor() const override { return line.descriptor(); }
  Verdict attend(const Stay& stay) override;
  bool pass_on_news() override;

  LauncherLine& line;

 private:
  [[nodiscard]] bool is_stuck(const Stay& stay) const;

  Engine& engine_;
  Waiter& waiter_;
  std::size_t deaths_passed_on_ = 0;
  std::uint64_t reported_activity_ = 0;
};

}  // namespace tagwire
