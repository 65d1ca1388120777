#include "tools/run/rank_file.hpp"

#include "lib/base/number.hpp"
#include "lib/base/parse.hpp"
#include "lib/topology/cpu_list.hpp"
#include "tools/run/text_file.hpp"

namespace tagwire::run {
namespace {

std::string host_of_rank(std::string_view text, const Hosts& hosts) {
  if (lowered(text).starts_with("+n")) {
    const auto index = whole_number<std::size_t>(text.substr(2));
    if (index && *index < hosts.size()) return hosts[*index].name;
    refuse("'{}' is not among the job's hosts, which are +n0 to +n{}", text, hosts.size() - 1);
  }
  return parse_host(text).name;
}

}  // namespace

RankFile::RankFile(std::string path, const Hosts& hosts) : path_(std::move(path)) {
  parse_lines(path_, [&](std::string_view line) { add_line(trimmed(line), hosts); });
  if (seats_.empty()) refuse("{} names no rank", path_);
}

const RankFile::Seat& RankFile::seat_of(Rank rank) const {
  const auto found = seats_.find(rank);
  if (found == seats_.end()) refuse("{} has no line for rank {}", path_, rank);
  return found->second;
}

void RankFile::add_line(std::string_view line, const Hosts& hosts) {
  if (line.empty()) return;
  const std::size_t first = line.find('=');
  const std::size_t second = line.rfind('=');
  const std::string_view middle = trimmed(line.substr(first + 1, second - first - 1));
  const std::size_t blank = middle.find_last_of(" \t");
  const std::string key = lowered(middle.substr(blank + 1));
  constexpr std::string_view opening = "rank";
  if (!lowered(line).starts_with(opening) || first == second || blank == std::string_view::npos ||
      (key != "slot" && key != "slots")) {
    refuse("expected 'rank N=HOST slot=CORES', not '{}'", line);
  }
  const std::string_view number = trimmed(line.substr(opening.size(), first - opening.size()));
  const auto rank = whole_number<Rank>(number);
  if (!rank || *rank < 0 || *rank >= most_ranks) {
    refuse("'{}' is not a rank from 0 to {}", number, most_ranks - 1);
  }
  Seat seat{host_of_rank(trimmed(middle.substr(0, blank)), hosts),
            std::string{trimmed(line.substr(second + 1))}};
  const CpuList well_formed{seat.cpus};
  if (!seats_.emplace(*rank, std::move(seat)).second) refuse("rank {} is given twice", *rank);
}

}  // namespace tagwire::run
