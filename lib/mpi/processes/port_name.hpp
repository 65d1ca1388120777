// What a port's name says: where the port listens, and its secret.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "lib/runtime/tcp.hpp"

namespace tagwire::mpi {

struct PortName {
  /// With its null character, it fits MPICH's MPI_MAX_PORT_NAME.
  static constexpr std::size_t longest = 255;

  /// Empty unless `text` is exactly what text() gave.
  static std::optional<PortName> parse(std::string_view text);
  /// One word for a shell. It leaves out the IP addresses that do not fit.
  [[nodiscard]] std::string text() const;

  std::uint64_t node = 0;      ///< node_id() of the owner.
  std::uint64_t greeting = 0;  ///< The port says this to anyone, so no key goes to a wrong address.
  std::array<std::uint64_t, 2> key{};  ///< The caller answers with this,
  std::uint64_t welcome = 0;           ///< and the port then with this.
  TcpAddress address;
};

}  // namespace tagwire::mpi
