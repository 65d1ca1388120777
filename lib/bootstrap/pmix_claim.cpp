#include "lib/bootstrap/pmix_claim.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <string>

#include "lib/base/hash.hpp"
#include "lib/base/local_socket.hpp"
#include "lib/bootstrap/ancestry.hpp"
#include "tagwire/types.hpp"

namespace tagwire {
namespace {

/// Two launchers on a node may choose the same namespace, but not the same address.
std::string pmix_rank_name() {
  std::string identity = std::to_string(getuid());
  for (const char* variable : {"PMIX_NAMESPACE", "PMIX_RANK", "PMIX_SERVER_URI2"}) {
    const char* value = std::getenv(variable);
    identity += fmt::format(" {}", value != nullptr ? value : "");
  }
  return fmt::format("tagwire-pmix-{:x}", stable_hash<std::uint64_t>(identity));
}

/// Keeps `name` until this process exits. False if another has it.
bool hold_socket_name(const std::string& name) {
  Fd socket = datagram_socket(SOCK_CLOEXEC);
  if (!AbstractName{name}.bind(socket.get())) {
    if (errno == EADDRINUSE) return false;
    throw_system_error("name a socket");
  }
  new UninheritedFd{std::move(socket)};
  return true;
}

}  // namespace

// The marks are names of sockets. A variable would be unsafe to set beside other threads, and
// would not reach children that get an earlier copy of the environment, as Python's often do.
bool claim_pmix_rank() {
  static std::mutex claiming;
  static pid_t holder = 0;
  const std::lock_guard lock{claiming};
  if (holder == getpid()) return true;

  const std::string rank = pmix_rank_name();
  const auto held_by = [&](pid_t process) { return fmt::format("{}-{}", rank, process); };
  if (hold_socket_name(rank)) {
    hold_socket_name(held_by(holder = getpid()));
    return true;
  }
  const Fd probe = datagram_socket(SOCK_CLOEXEC);
  const auto holds = [&](pid_t it) { return AbstractName{held_by(it)}.connect(probe.get()); };
  if (std::ranges::any_of(ancestors_of(getpid()), holds)) return false;
  throw Error(Errc::bad_setting,
              "another process has already joined as the rank that PMIX_NAMESPACE and PMIX_RANK "
              "name, and a rank joins only once");
}

}  // namespace tagwire
