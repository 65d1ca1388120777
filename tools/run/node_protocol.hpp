// The records of the control protocol that only the front end and its agents exchange.
//
// Between them, a rank goes by its serial: the ranks of all jobs are counted on in the order in
// which the jobs began. A frame about a whole job has the serial of its rank 0.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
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

inline std::uint32_t beats_of(std::chrono::seconds time) {
  return static_cast<std::uint32_t>(time / beat_interval);
}

/// Between SIGTERM and SIGKILL when a job has failed.
inline constexpr std::chrono::milliseconds time_to_die{300};

/// Of jobs that are kept by their first serials, the one that has this serial, or null.
template <class Holder>
Holder* holder_of(std::map<Rank, Holder>& jobs, Rank serial) {
  auto next = jobs.upper_bound(serial);
  if (next == jobs.begin()) return nullptr;
  auto& [first, job] = *--next;
  return serial - first < job.size() ? &job : nullptr;
}

/// For --stdin none.
inline constexpr Rank no_rank = -2;

struct Launch {
  std::uint64_t key;
  control::Lineage lineage;
  Rank first;  ///< The serial of rank 0.
  Rank size;
  Placement::Rules placement;
  std::uint32_t patience_ms;        ///< After which a stuck rank says so.
  std::uint32_t most_silent_beats;  ///< Zero on the front end's own host, which needs none.
  Rank input_rank;                  ///< Or control::all_ranks, or no_rank.
  std::uint32_t is_survey;          ///< Nothing is started, and the agent sends its `capacity`.
  std::uint32_t terminal_output;    ///< Whether the job's standard output is a terminal.
  std::uint32_t explain;
  std::uint32_t keep_going;
  std::uint32_t universe_has_cores;  ///< Its size is at least what this host takes.
};

struct Program {
  std::vector<std::string> command;
  std::vector<std::string> variables;  ///< "NAME=value", on top of the agent's own.
  std::string directory;               ///< Empty leaves the agent's.
  // Directories for a relative name of the program, besides PATH and its own directory.
  Texts searched_first;
  Texts searched_last;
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
  std::string parent_value;
};

struct OutputCredit {
  Stream stream;
  std::uint32_t bytes;
};

}  // namespace tagwire::run
