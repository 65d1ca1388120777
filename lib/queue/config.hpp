// What an engine is made with.
#pragma once

#include <functional>

#include "lib/base/settings.hpp"
#include "lib/protocol/remote/region_table.hpp"
#include "lib/queue/stranger_table.hpp"
#include "lib/transport/transport.hpp"
#include "tagwire/queue.hpp"

namespace tagwire {

struct EngineConfig {
  Identity identity;
  Rank job_size = 1;
  Settings settings;
  /// The address of another rank of the job. May throw Error.
  std::function<Address(Rank)> directory;
  void* owner = nullptr;  ///< Stored in every operation.
  bool crowded = false;
  /// Asked, and may wait briefly, when a peer cannot be reached.
  std::function<bool(Rank)> has_died{};
  protocol::NodeMemory node_memory{};
  /// Shared by the queues of a process, among which this one has `index`.
  std::shared_ptr<StrangerTable> strangers = std::make_shared<StrangerTable>(job_size);
  int index = 0;
};

}  // namespace tagwire
