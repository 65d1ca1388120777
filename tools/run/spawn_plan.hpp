// A rank's request for a further job, made into a plan.
#pragma once

#include "lib/bootstrap/spawn_request.hpp"
#include "tools/run/options.hpp"

namespace tagwire::run {

/// The rank that asks.
struct Parent {
  const std::string& host;
  const Program& program;
};

/// Parts that name no host go to `vacancies`, which has the free slots of each usable host: fewer
/// than none if it is oversubscribed. Mistakes are thrown as std::invalid_argument.
JobPlan plan_spawn(const control::SpawnRequest& request, const Parent& parent, Hosts vacancies,
                   const Options& options);

}  // namespace tagwire::run
