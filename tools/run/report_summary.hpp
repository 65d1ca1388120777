// Many ranks' reports made into a few lines.
#pragma once

#include <span>

#include "lib/bootstrap/report.hpp"

namespace tagwire::run {

using Lines = std::vector<control::Report::Line>;

/// Ranks share a line if they say the same of one peer, or of the peer at one distance.
std::vector<std::string> summarize(std::span<const Lines> by_rank);
/// A line about ranks that wait for each other in a circle; empty if there are none.
std::string cycle_among(std::span<const Lines> by_rank);

}  // namespace tagwire::run
