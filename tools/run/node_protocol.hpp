// The records of the control protocol that only the front end and its agents exchange.
#pragma once

#include <array>
#include <cstdint>

#include "lib/bootstrap/control.hpp"

namespace tagwire::run {

using control::Frame;
using control::Kind;

enum class Stream : std::uint32_t { out, err };
inline constexpr std::array both_streams{Stream::out, Stream::err};

constexpr std::size_t index_of(Stream stream) { return static_cast<std::size_t>(stream); }

/// The most bytes of one rank's stream that may be sent and not yet credited. Control messages
/// share the connection, so a slow reader must hold up the ranks and never the connection.
inline constexpr std::size_t stream_window = 64 << 10;

enum class Binding : std::uint32_t { core, none };

/// One node's share of a job.
struct Launch {
  std::uint64_t key;
  Rank size;
  Rank first_rank;
  Rank local_size;
  Binding binding;
  std::uint32_t terminal_output;  ///< Whether the job's standard output is a terminal.
  std::uint32_t explain;
};

struct OutputCredit {
  Stream stream;
  std::uint32_t bytes;
};

}  // namespace tagwire::run
