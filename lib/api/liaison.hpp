// Keeps a waiting queue in touch with its launcher: reports long waits, answers questions about
// them, and passes on the deaths of other ranks.
#pragma once

#include <set>

#include "lib/api/picture.hpp"
#include "lib/bootstrap/bootstrap.hpp"

namespace tagwire {

/// All of it needs a turn of the waiter.
class Liaison final : public Overseer {
 public:
  Liaison(Bootstrap& launcher, Engine& engine, bool thread_safe)
      : launcher_(launcher), engine_(engine), thread_safe_(thread_safe) {}

  [[nodiscard]] int descriptor() const override { return gone_ ? -1 : launcher_.descriptor(); }
  Verdict attend(const Stay& stay) override;

  /// Takes the launcher's news, and leaves acting on it to attend().
  void listen();
  /// Waits a little for the news, which may be on its way.
  bool has_died(Rank rank);

  Job::Wording wording;
  bool leaving = false;
  bool address_given_out = false;  ///< So someone outside the job may yet send.

 private:
  [[nodiscard]] bool is_stuck(const Stay& stay) const;

  Bootstrap& launcher_;
  Engine& engine_;
  const bool thread_safe_;
  News news_;  ///< Not yet acted on.
  std::set<Rank> dead_;
  std::uint64_t reported_activity_ = 0;
  bool gone_ = false;
};

}  // namespace tagwire
