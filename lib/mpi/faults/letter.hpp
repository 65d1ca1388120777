// The active messages of agreements and revocations. Each is sent in its communicator's
// point-to-point context.
#pragma once

#include "lib/base/bytes.hpp"
#include "lib/mpi/faults/agreement.hpp"

namespace tagwire::mpi {

enum class Topic : std::uint8_t {
  agreement,
  revocation,
  hint,      ///< That the revocation of this number has begun. It gets no answer.
  failures,  ///< That the ranks in the vote's `failed` have. It has no number, and gets no answer.
};

struct Letter {
  [[nodiscard]] std::vector<std::byte> serialize() const;
  /// Nothing if it is malformed.
  static std::optional<Letter> parse(Bytes bytes);

  Topic topic;
  std::uint32_t number;  ///< Among the communicator's agreements, or its revocations.
  Agreement::Message message{};
};

}  // namespace tagwire::mpi
