#include "tools/run/report_summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace tagwire::run {
namespace {

using Line = control::Report::Line;
using Ranks = std::set<Rank>;

constexpr std::size_t most_lines = 100;
constexpr std::size_t most_listed = 12;
/// Two ranks read better apart than as "the next rank".
constexpr std::size_t least_relative = 3;

/// Such as "rank 3" or "each of ranks 0-2, 5".
std::string subject(const Ranks& ranks) {
  if (ranks.size() == 1) return fmt::format("rank {}", *ranks.begin());
  std::string text = "each of ranks";
  std::size_t runs = 0;
  for (auto it = ranks.begin(); it != ranks.end();) {
    if (runs == most_listed) return fmt::format("{}, ... ({} in all)", text, ranks.size());
    const Rank first = *it;
    Rank last = first;
    while (++it != ranks.end() && *it == last + 1) ++last;
    text += fmt::format("{} {}", runs++ == 0 ? "" : ",", first);
    if (last != first) text += fmt::format("-{}", last);
  }
  return text;
}

std::string with_peer(std::string text, const std::string& peer) {
  const std::size_t at = text.find(Line::peer_mark);
  return at == std::string::npos ? text : text.replace(at, Line::peer_mark.size(), peer);
}

std::string of_job(std::int32_t number) { return fmt::format(" of job {}", number); }

/// `job` follows the ranks' numbers.
std::vector<std::string> summarize_job(std::vector<Lines> by_rank, const std::string& job) {
  for (Lines& lines : by_rank) {
    for (Line& line : lines) {
      if (line.job < 0) continue;
      line = {with_peer(line.text, std::to_string(line.peer) + of_job(line.job))};
    }
  }
  const auto size = static_cast<Rank>(by_rank.size());
  using Groups = std::map<std::pair<std::string_view, Rank>, Ranks>;
  Groups by_peer;
  for (Rank rank = 0; rank < size; ++rank) {
    for (const Line& line : by_rank[rank]) by_peer[{line.text, line.peer}].insert(rank);
  }
  const auto distance = [&](Rank from, Rank to) {
    const Rank ahead = (to - from + size) % size;
    return ahead > size / 2 ? ahead - size : ahead;
  };
  Groups by_distance;
  for (const auto& [key, ranks] : by_peer) {
    if (ranks.size() > 1 || key.second == any_source) continue;
    by_distance[{key.first, distance(*ranks.begin(), key.second)}].insert(*ranks.begin());
  }

  std::vector<std::string> lines;
  std::set<const Ranks*> said;
  for (Rank rank = 0; rank < size; ++rank) {
    for (const Line& line : by_rank[rank]) {
      const Ranks* ranks = &by_peer[{line.text, line.peer}];
      std::string peer = std::to_string(line.peer);
      const Rank offset = distance(rank, line.peer);
      const Ranks& alike = by_distance[{line.text, offset}];
      if (alike.size() >= least_relative && alike.contains(rank)) {
        ranks = &alike;
        peer = offset == 0
                   ? "(its own)"
                   : fmt::format("(its own {} {})", offset < 0 ? '-' : '+', std::abs(offset));
      }
      if (said.insert(ranks).second && said.size() <= most_lines) {
        lines.push_back(subject(*ranks) + job + ' ' + with_peer(line.text, peer));
      }
    }
  }
  if (said.size() > most_lines)
    lines.push_back(fmt::format("and {} more lines", said.size() - most_lines));
  return lines;
}

// Depth first, with a stack of its own since a ring may have 65,536 ranks.
std::string cycle_among(std::span<const Lines> by_rank,
                        const std::function<std::string(Rank)>& name_of) {
  std::vector<std::size_t> next_line(by_rank.size());
  std::vector<bool> on_path(by_rank.size());
  std::vector<Rank> path;
  for (Rank start = 0; start < std::ssize(by_rank); ++start) {
    for (path = {start}; !path.empty();) {
      const Rank rank = path.back();
      on_path[rank] = next_line[rank] < by_rank[rank].size();
      if (!on_path[rank]) {
        path.pop_back();
        continue;
      }
      const Line& line = by_rank[rank][next_line[rank]++];
      if (static_cast<std::size_t>(line.peer) >= by_rank.size()) continue;
      if (!on_path[line.peer]) {
        path.push_back(line.peer);
        continue;
      }
      const std::span cycle{std::ranges::find(path, line.peer), path.end()};
      std::string text = "they wait in a cycle:";
      for (const Rank it : cycle.first(std::min(cycle.size(), most_listed)))
        text += fmt::format(" {} ->", name_of(it));
      if (cycle.size() > most_listed) text += fmt::format(" ... ({} ranks) ->", cycle.size());
      return fmt::format("{} {}", text, name_of(line.peer));
    }
  }
  return {};
}

/// Counts the ranks of all jobs on, so that a cycle can pass through several.
std::string cycle_among(std::span<const JobLines> jobs, bool names_jobs) {
  std::map<std::int32_t, Rank> starts;
  std::vector<std::int32_t> job_of;
  for (const JobLines& job : jobs) {
    starts[job.number] = static_cast<Rank>(job_of.size());
    job_of.insert(job_of.end(), job.by_rank.size(), job.number);
  }
  std::vector<Lines> all;
  for (const JobLines& job : jobs) {
    for (const Lines& lines : job.by_rank) {
      Lines& waits = all.emplace_back();
      for (const Line& line : lines) {
        const auto start = starts.find(line.job < 0 ? job.number : line.job);
        if (!line.awaited || line.peer < 0 || start == starts.end()) continue;
        waits.push_back({{}, start->second + line.peer, true});
      }
    }
  }
  return cycle_among(all, [&](Rank it) {
    return std::to_string(it - starts[job_of[it]]) + (names_jobs ? of_job(job_of[it]) : "");
  });
}

}  // namespace

std::vector<std::string> summarize(std::span<const JobLines> jobs) {
  const bool names_jobs = !jobs.empty() && jobs.back().number > 1;
  std::vector<std::string> text;
  for (const JobLines& job : jobs) {
    for (std::string& line : summarize_job(job.by_rank, names_jobs ? of_job(job.number) : "")) {
      text.push_back(std::move(line));
    }
  }
  if (std::string cycle = cycle_among(jobs, names_jobs); !cycle.empty()) {
    text.push_back(std::move(cycle));
  }
  return text;
}

}  // namespace tagwire::run
