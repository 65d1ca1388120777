// Finds deadlocks, and collects a dump of the queues of all jobs.
//
// A rank that has been stuck for a while says so. Once all have, they are all questioned. If each
// is still in the same wait and has seen no event since, there was a moment when all were stuck
// with nothing in flight, and that is for ever.
#pragma once

#include <functional>
#include <map>

#include "lib/bootstrap/report.hpp"
#include "tools/run/job_plan.hpp"
#include "tools/run/rank_table.hpp"

namespace tagwire::run {

class Inquiry {
 public:
  struct Finding {
    bool deadlock;
    std::vector<std::string> dump;
  };

  /// `ask` sends the question of a round to all ranks. Rounds are at least `pause` apart.
  Inquiry(Clock::duration pause, std::function<void(std::uint32_t)> ask)
      : pause_(pause), ask_(std::move(ask)) {}

  void add_job(const JobId& id, Rank size, const RankTable& table);
  void remove_job(const JobId& id);

  void on_report(Rank serial, control::Report report);
  /// Call it when a rank may have gone.
  void on_change(Rank serial);
  /// A finding follows within a second, whether or not all ranks answer.
  void want_dump(Time now);

  /// Call this after each wait.
  std::optional<Finding> advance(Time now);
  [[nodiscard]] Time deadline() const;

 private:
  struct Witness {
    control::Report report;  ///< The last.
    bool counts = false;     ///< It is stuck, or gone.
    bool owes_answer = false;
  };

  /// The witnesses of one job, by rank.
  struct Panel {
    [[nodiscard]] Rank size() const { return static_cast<Rank>(witnesses.size()); }

    JobId id;
    const RankTable* table;
    std::vector<Witness> witnesses;
  };

  void begin_round(Time now);
  void set(Witness& witness, bool counts, bool owes_answer);
  [[nodiscard]] std::vector<std::string> dump() const;

  Clock::duration pause_;
  std::function<void(std::uint32_t)> ask_;
  std::map<Rank, Panel> panels_;  ///< By their first serials.
  std::size_t witnesses_ = 0;
  std::size_t counting_ = 0;
  std::size_t owing_ = 0;
  std::uint32_t round_ = 0;
  bool in_round_ = false;
  bool unchanged_ = false;  ///< All were stuck as the round began, and no answer has differed.
  bool found_ = false;
  Time next_round_;
  Time dump_due_ = never;
};

}  // namespace tagwire::run
