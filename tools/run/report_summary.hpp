// Many ranks' reports made into a few lines.
#pragma once

#include <span>

#include "lib/bootstrap/report.hpp"

namespace tagwire::run {

using Lines = std::vector<control::Report::Line>;

struct JobLines {
  std::int32_t number;
  std::vector<Lines> by_rank;
};

/// The ranks of a job share a line if they say the same of one peer, or of the peer at one
/// distance. A last line names ranks that wait for each other in a circle, if there are any.
std::vector<std::string> summarize(std::span<const JobLines> jobs);

}  // namespace tagwire::run
