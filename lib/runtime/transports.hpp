// Which transports a queue opens, and on which devices.
#pragma once

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/queue/engine.hpp"
#include "lib/topology/choice.hpp"

namespace tagwire {

/// What a rank finds and chooses for one transport.
struct TransportPlan {
  /// Why nothing was chosen, with each device's reason and remedy.
  [[nodiscard]] std::string rejection() const;

  std::string_view transport;
  bool wanted = false;              ///< A job that spans nodes would try it, with these settings.
  std::vector<DeviceInfo> devices;  ///< At least one. The usable and the rejected.
  std::vector<Choice> chosen;       ///< Empty if none is usable.
};

/// For every transport, the wanted ones first and in order. Loads modules, but opens no transport.
/// Throws Error if the seat's cpuset is needed and bad.
std::vector<TransportPlan> plan_transports(const Settings& settings, const Seat& seat);

/// Opens those that TAGWIRE_TRANSPORTS names, or else shared memory. Throws Error if it names some
/// and none of them works here. `queue` is the engine's place among those of its rank.
void open_first_transports(Engine& engine, const JobInfo& job, int queue = 0);

/// The same on two queues if shared memory joins them.
std::uint64_t neighbourhood(Engine& engine);

/// Adds the network transports, unless TAGWIRE_TRANSPORTS has made the choice.
void open_network_transports(Engine& engine, const JobInfo& job);

}  // namespace tagwire
