// How a rank finds its node's agent.
//
// The agent listens on a datagram socket with an abstract name. A rank sends it a join request with
// the secret and one end of a new stream socket, which becomes its control connection. It reaches
// the agent through an inherited descriptor, which works from another network namespace, or else by
// name, which works after a wrapper has closed descriptors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/system.hpp"
#include "tagwire/types.hpp"

namespace tagwire::control {

inline constexpr const char* rank_variable = "TAGWIRE_RANK";
inline constexpr const char* size_variable = "TAGWIRE_SIZE";
inline constexpr const char* launcher_variable = "TAGWIRE_LAUNCHER";
/// Set only for the second and later programs of `first : second`.
inline constexpr const char* program_variable = "TAGWIRE_PROGRAM";

/// The value of TAGWIRE_LAUNCHER.
struct AgentAddress {
  std::uint64_t name = 0;    ///< Anyone on the node can list this.
  std::uint64_t secret = 0;  ///< Only the job's user can read this.
  int inherited = -1;

  [[nodiscard]] std::string to_text() const;
  static std::optional<AgentAddress> from_text(std::string_view text);
};

/// Returns the control connection, on which the answer will come. Throws Error.
Fd connect_to_agent(const AgentAddress& address, Rank rank);

struct JoiningRank {
  Fd connection;
  std::uint32_t version;
  Rank rank;  ///< As claimed: not checked.
  pid_t pid;
};

/// The agent's side, for one job. Only its ranks may keep the inherited descriptor across exec.
class AgentSocket {
 public:
  AgentSocket();

  [[nodiscard]] const AgentAddress& address() const { return address_; }
  [[nodiscard]] int descriptor() const { return socket_.get(); }
  /// Takes one datagram, without waiting. Drops all but a join request with the right secret.
  std::optional<JoiningRank> answer();

 private:
  AgentAddress address_;
  Fd socket_;
  Fd inherited_;
};

}  // namespace tagwire::control
