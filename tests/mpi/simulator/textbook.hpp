// The algorithms of the literature, as traces. They share nothing with the library's, which they
// are there to judge.
#pragma once

#include <string>

#include "tests/mpi/simulator/model.hpp"
#include "tests/mpi/simulator/trace.hpp"

namespace tagwire::scale {

struct Reference {
  std::string name;
  Algorithm algorithm;
};

/// Each algorithm with each radix and segment length. On nodes of several ranks most come a second
/// time, between a leader from each node.
std::vector<Reference> references(const Case& given);

struct Best {
  std::string name;
  Time time = never;  ///< If none is below the limit.
};

Best best_reference(const Case& given, Time limit = never);

}  // namespace tagwire::scale
