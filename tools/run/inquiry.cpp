#include "tools/run/inquiry.hpp"

#include <algorithm>

#include "tools/run/report_summary.hpp"

namespace tagwire::run {

using namespace std::chrono_literals;

void Inquiry::add_job(const JobId& id, Rank size, const RankTable& table) {
  panels_.try_emplace(id.first, Panel{id, &table, std::vector<Witness>(size)});
  witnesses_ += size;
  unchanged_ = found_ = false;
}

void Inquiry::remove_job(const JobId& id) {
  const auto panel = panels_.extract(id.first);
  for (Witness& witness : panel.mapped().witnesses) set(witness, false, false);
  witnesses_ -= panel.mapped().size();
  unchanged_ = false;
}

void Inquiry::set(Witness& witness, bool counts, bool owes_answer) {
  counting_ += static_cast<int>(counts) - static_cast<int>(std::exchange(witness.counts, counts));
  owing_ += static_cast<int>(owes_answer) -
            static_cast<int>(std::exchange(witness.owes_answer, owes_answer));
}

void Inquiry::on_report(Rank serial, control::Report report) {
  Panel& panel = *holder_of(panels_, serial);
  const Rank rank = serial - panel.id.first;
  if (panel.table->is_gone(rank)) return;
  Witness& witness = panel.witnesses[rank];
  if (!report.stuck || report.activity != witness.report.activity) unchanged_ = found_ = false;
  set(witness, report.stuck, witness.owes_answer && report.round != round_);
  if (report.round == 0) report.lines = std::move(witness.report.lines);
  witness.report = std::move(report);
}

void Inquiry::on_change(Rank serial) {
  unchanged_ = false;
  Panel& panel = *holder_of(panels_, serial);
  const Rank rank = serial - panel.id.first;
  if (panel.table->is_gone(rank)) set(panel.witnesses[rank], true, false);
}

void Inquiry::want_dump(Time now) {
  if (dump_due_ != never) return;
  dump_due_ = now + 1s;
  begin_round(now);
}

void Inquiry::begin_round(Time now) {
  in_round_ = true;
  unchanged_ = counting_ == witnesses_;
  next_round_ = now + pause_;
  for (auto& [first, panel] : panels_) {
    for (Rank rank = 0; Witness & witness : panel.witnesses) {
      set(witness, witness.counts, panel.table->absence(rank++) == nullptr);
    }
  }
  unchanged_ &= owing_ > 0;
  ask_(++round_);
}

Time Inquiry::deadline() const {
  const bool wants_round = !in_round_ && !found_ && counting_ == witnesses_;
  return std::min(dump_due_, wants_round ? next_round_ : never);
}

std::optional<Inquiry::Finding> Inquiry::advance(Time now) {
  if (!in_round_ && now >= deadline()) begin_round(now);
  if (!in_round_ || (owing_ > 0 && now < dump_due_)) return std::nullopt;
  in_round_ = false;
  const bool deadlock = unchanged_ && owing_ == 0 && !std::exchange(found_, true);
  if (std::exchange(dump_due_, never) == never && !deadlock) return std::nullopt;
  return Finding{deadlock, dump()};
}

std::vector<std::string> Inquiry::dump() const {
  std::vector<JobLines> jobs;
  for (const auto& [first, panel] : panels_) {
    std::vector<Lines>& all = jobs.emplace_back(JobLines{panel.id.number, {}}).by_rank;
    for (const Witness& witness : panel.witnesses) {
      const char* absence = panel.table->absence(static_cast<Rank>(all.size()));
      if (absence == nullptr && witness.owes_answer)
        absence = "does not answer: it computes, or is in short calls only";
      all.push_back(absence != nullptr ? Lines{{absence}} : witness.report.lines);
    }
  }
  return summarize(jobs);
}

}  // namespace tagwire::run
