// The control protocol: frames between a rank, its node's agent and tagwire-run's front end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/bytes.hpp"
#include "tagwire/types.hpp"

namespace tagwire::control {

/// Changes with any change that would upset a rank of an earlier release.
inline constexpr std::uint32_t version = 2;

inline constexpr std::size_t max_payload = 16 << 20;
inline constexpr Rank all_ranks = -1;

/// Payloads are given after the colon. The numbers of the first three groups are fixed.
enum class Kind : std::uint32_t {
  // From a rank.
  publish,        ///< : name, NUL, value. A rank that has finalized thereby joins again.
  lookup,         ///< : Rank, name. The agent answers with `value` or `refused`.
  enter_barrier,  ///< : uint64 vote. Answered by `barrier_passed` once all ranks have sent it.
  finalize,       ///< Answered by an empty `value`.
  report,         ///< : a Report
  abort,          ///< : int32 code, reason. Answered by hanging up.

  // To a rank.
  welcome,   ///< : Welcome, Lineage, parent value. This, `stranger` or `refused` answers a join
             ///< request.
  stranger,  ///< The caller was started by the process that holds the rank.
  refused,   ///< : reason
  value,     ///< : bytes
  barrier_passed,  ///< : node ids. The file of the value table may come with it, or before.
  question,        ///< : uint32 round. Answered by `report`, once the rank is in the library.
  died,            ///< : Rank. The job goes on without it.

  // Between a rank and a runner whose welcome has a Lineage. Earlier releases lack both.
  subscribe,       ///< From a rank. Only then does it get the next two.
  died_elsewhere,  ///< : uint64 key of another job, Rank
  crowded,         ///< : uint32, whether the node is
  spawn,           ///< From a rank: uint32 ticket, SpawnRequest. Answered by `spawned`.
  spawned,         ///< : uint32 ticket, and why it failed if it did

  // Between the front end and an agent, a frame has a serial for its rank: see
  // tools/run/node_protocol.hpp. From the front end to an agent:
  launch,         ///< : NodePlan
  values,         ///< : a piece of the value table that holds from the next `barrier_passed`
  input,          ///< : bytes for the rank; none at the end of the input
  output_credit,  ///< : OutputCredit
  close_output,   ///< : Stream. Nobody reads it any more.
  signal,         ///< : int32. An agent that is itself told to end sends this upwards.
  terminate,      ///< Ends all ranks. The frame's rank has aborted and may exit by itself.
  terminate_job,  ///< The same for one job, which has failed to start.
  heartbeat,      ///< Once a second, in both directions, to and from each relay.

  // From an agent to the front end.
  joined,
  disconnected,  ///< The process that joined has closed its connection.
  exited,        ///< : int32 wait status
  not_started,   ///< : int32 exit status for the job, reason
  output,        ///< : Stream, bytes; none at the end of the stream
  input_credit,  ///< : uint32 bytes that the rank has taken; zero if it takes no more
  done,          ///< No process of the job is left, and all its output has been sent.
  capacity,      ///< : int32 ranks that the node takes. Answers the `launch` of a survey.
  foreign_mpi,   ///< : the path of another MPI's library, which the rank uses
  last_words,    ///< : why the agent is about to fail

  // Along the tree: see tools/run/tree_protocol.hpp. The frame's rank is the number of a host.
  hello,         ///< : RelaySettings. A parent's first frame; also a relay's first letter, empty.
  forward,       ///< : a frame for the branch to that host
  for_host,      ///< : a letter
  for_all,       ///< : a letter for the host and all below it
  from_host,     ///< : a letter
  acknowledged,  ///< : uint64 number of the last letter that has arrived. In both directions.
  resend,        ///< The way to the host has changed, and its letters may have been lost.
  adopt,         ///< : Adoption. In a letter to the new parent.
  branch_lost,   ///< : Loss. In a letter from the parent.
  dismiss,       ///< The job is over. A parent's last frame.
};

struct Welcome {
  std::uint64_t key;
  Rank size;
  Rank local_rank;
  Rank local_size;
  std::int32_t agent_pid;
  std::uint16_t crowded;
  std::uint16_t keep_going;
  std::uint32_t patience_ms;
};

struct Lineage {
  std::uint64_t universe;
  std::int32_t job_number;
  Rank universe_size;
};

inline Bytes text_bytes(std::string_view text) { return std::as_bytes(std::span{text}); }

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

struct Frame {
  Kind kind;
  Rank rank;  ///< Whom it is from, for or about.
  Bytes payload;

  /// Takes a record off the front of the payload. Throws Error if it is too short.
  template <class Record>
  Record take() {
    if (const auto record = tagwire::take<Record>(payload)) return *record;
    throw Error(Errc::peer_failed, "a control message is too short");
  }
  std::string_view take_text(std::size_t length) {
    if (length > payload.size()) throw Error(Errc::peer_failed, "a control message is too short");
    return as_text(std::exchange(payload, payload.subspan(length)).first(length));
  }
};

using Texts = std::vector<std::string>;

void append_texts(std::vector<std::byte>& bytes, const Texts& texts);
/// Throws Error.
Texts take_texts(Frame& frame);

/// The bytes of a frame whose payload is `head` and then `tail`. Throws Error past max_payload.
std::string encode(Kind kind, Rank rank, Bytes head = {}, Bytes tail = {});

/// Cuts a byte stream into frames.
class Decoder {
 public:
  /// Invalidates the payloads of earlier frames.
  void feed(std::string_view bytes);
  /// Throws Error if the stream is malformed.
  std::optional<Frame> next();
  /// Gives back the memory of earlier frames, which invalidates them.
  void shrink();

 private:
  std::string buffer_;
  std::size_t consumed_ = 0;
};

}  // namespace tagwire::control
