// The records of the control protocol that only the front end and its agents exchange.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "lib/bootstrap/control.hpp"
#include "lib/topology/placement.hpp"

namespace tagwire::run {

using control::append_texts;
using control::Frame;
using control::Kind;
using control::take_texts;
using control::Texts;

enum class Stream : std::uint32_t { out, err };
inline constexpr std::array both_streams{Stream::out, Stream::err};

constexpr std::size_t index_of(Stream stream) { return static_cast<std::size_t>(stream); }

/// The most bytes of one rank's stream that may be sent and not yet credited. Control messages
/// share the connection, so a slow reader must hold up the ranks and never the connection.
inline constexpr std::size_t stream_window = 64 << 10;

inline constexpr std::chrono::seconds beat_interval{1};

/// For --stdin none.
inline constexpr Rank no_rank = -2;

struct Launch {
  std::uint64_t key;
  Rank size;
  Placement::Rules placement;
  std::uint32_t patience_ms;        ///< After which a stuck rank says so.
  std::uint32_t most_silent_beats;  ///< Zero on the front end's own host, which needs none.
  Rank input_rank;                  ///< Or control::all_ranks, or no_rank.
  std::uint32_t is_survey;          ///< Nothing is started, and the agent sends its `capacity`.
  std::uint32_t terminal_output;    ///< Whether the job's standard output is a terminal.
  std::uint32_t explain;
  std::uint32_t keep_going;
};

struct Program {
  std::vector<std::string> command;
  std::vector<std::string> variables;  ///< "NAME=value", on top of the agent's own.
  std::string directory;               ///< Empty leaves the agent's.
};

/// One node's share of a job.
struct NodePlan {
  struct Member {
    Rank rank;
    std::uint32_t program;
  };

  /// Throws Error.
  static NodePlan parse(Frame frame);
  [[nodiscard]] std::vector<std::byte> serialize() const;

  Launch launch{};
  std::vector<Program> programs;
  std::vector<Member> members;  ///< By local rank, which is in the order of ranks.
  Placement::Lists cpu_lists;
  std::vector<std::string> preloads;  ///< See preload.hpp.
};

struct OutputCredit {
  Stream stream;
  std::uint32_t bytes;
};

}  // namespace tagwire::run
