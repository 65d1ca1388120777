#include "tools/run/inquiry.hpp"

#include <algorithm>

#include "tools/run/report_summary.hpp"

namespace tagwire::run {

using namespace std::chrono_literals;

Inquiry::Inquiry(const RankTable& rank_table, Rank size, Clock::duration pause,
                 std::function<void(std::uint32_t)> ask)
    : rank_table_(rank_table), pause_(pause), ask_(std::move(ask)), witnesses_(size) {}

void Inquiry::set(Witness& witness, bool counts, bool owes_answer) {
  counting_ += static_cast<int>(counts) - static_cast<int>(std::exchange(witness.counts, counts));
  owing_ += static_cast<int>(owes_answer) -
            static_cast<int>(std::exchange(witness.owes_answer, owes_answer));
}

void Inquiry::on_report(Rank rank, control::Report report) {
  if (rank_table_.is_gone(rank)) return;
  Witness& witness = witnesses_.at(rank);
  if (!report.stuck || report.activity != witness.report.activity) unchanged_ = found_ = false;
  set(witness, report.stuck, witness.owes_answer && report.round != round_);
  if (report.round == 0) report.lines = std::move(witness.report.lines);
  witness.report = std::move(report);
}

void Inquiry::on_change(Rank rank) {
  unchanged_ = false;
  if (rank_table_.is_gone(rank)) set(witnesses_.at(rank), true, false);
}

void Inquiry::want_dump(Time now) {
  if (dump_due_ != never) return;
  dump_due_ = now + 1s;
  begin_round(now);
}

void Inquiry::begin_round(Time now) {
  in_round_ = true;
  unchanged_ = counting_ == witnesses_.size();
  next_round_ = now + pause_;
  for (Rank rank = 0; rank < std::ssize(witnesses_); ++rank) {
    set(witnesses_[rank], witnesses_[rank].counts, rank_table_.absence(rank) == nullptr);
  }
  unchanged_ &= owing_ > 0;
  ask_(++round_);
}

Time Inquiry::deadline() const {
  const bool wants_round = !in_round_ && !found_ && counting_ == witnesses_.size();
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
  std::vector<Lines> all;
  for (const Witness& witness : witnesses_) {
    const char* absence = rank_table_.absence(static_cast<Rank>(all.size()));
    if (absence == nullptr && witness.owes_answer)
      absence = "does not answer: it computes, or is in short calls only";
    all.push_back(absence != nullptr ? Lines{{absence}} : witness.report.lines);
  }
  std::vector<std::string> text = summarize(all);
  if (std::string cycle = cycle_among(all); !cycle.empty()) text.push_back(std::move(cycle));
  return text;
}

}  // namespace tagwire::run
