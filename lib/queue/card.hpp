// What a process tells those of other jobs, so that they can reach it and name it.
#pragma once

#include <string>
#include <vector>

#include "lib/transport/transport.hpp"
#include "tagwire/queue.hpp"

namespace tagwire {

struct Card {
  struct Facts {
    Identity identity;
    std::uint64_t node;           ///< See node_id().
    std::uint64_t neighbourhood;  ///< The same for processes that shared memory joins.
    std::uint64_t universe;       ///< The same for the jobs of one launcher, or zero.
    std::int32_t job_number;      ///< Among those.
    std::int32_t pid;
    std::uint64_t crowded;  ///< Its launcher has found too few free cores on the node.
  };

  /// Throws Error with Errc::bad_argument.
  static Card parse(Bytes bytes);
  [[nodiscard]] std::vector<std::byte> serialize() const;

  Facts facts{};
  std::string host;
  std::vector<Address> queues;
};

}  // namespace tagwire
