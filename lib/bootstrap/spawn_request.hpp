// What a rank asks of tagwire-run to have a further job started.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/bootstrap/control.hpp"

namespace tagwire::control {

struct SpawnRequest {
  /// One program of the job. An empty text leaves the choice to the runner.
  struct Part {
    Texts command;
    std::int32_t count = 1;  ///< May be zero, though not in all parts.
    std::string hosts;       ///< As for --host.
    std::string hostfile;
    std::string directory;
    std::string path;  ///< Directories with ':' between them, which come before PATH.
    Texts variables;   ///< "NAME=value"
  };

  /// Throws Error.
  static SpawnRequest parse(Frame frame);
  [[nodiscard]] std::vector<std::byte> serialize() const;

  std::vector<Part> parts;
  std::vector<std::byte> parent_value;  ///< See JobInfo.
  // Bootstrap::spawn() fills these in.
  std::string caller_directory;  ///< Relative names count from here.
  std::string caller_host;       ///< As the host calls itself.
};

/// The one argument of a tagwire-run that a process starts for its spawns. Its standard input is
/// that process's control connection, and starts with a Client. Variables for the spawned ranks
/// may follow the argument.
inline constexpr std::string_view serve_argument = "--serve-spawns";

struct Client {
  std::uint64_t key;
  std::uint64_t universe;
  Rank universe_size;
  std::int32_t pid;
};

}  // namespace tagwire::control
