// Open MPI's rank files, whose lines are such as "rank 0=node1 slot=1:0-2".
#pragma once

#include <map>

#include "tools/run/hosts.hpp"

namespace tagwire::run {

/// Mistakes are thrown as std::invalid_argument.
class RankFile {
 public:
  struct Seat {
    std::string host;
    std::string cpus;  ///< A CpuList.
  };

  /// A host "+nX" is the one at index X of `hosts`.
  RankFile(std::string path, const Hosts& hosts);

  /// One more than the highest rank.
  [[nodiscard]] Rank ranks() const { return seats_.rbegin()->first + 1; }
  [[nodiscard]] const Seat& seat_of(Rank rank) const;

 private:
  void add_line(std::string_view line, const Hosts& hosts);

  std::string path_;
  std::map<Rank, Seat> seats_;
};

}  // namespace tagwire::run
