// The records that the front end and the relays of other hosts exchange along their tree.
//
// Whatever passes between the front end and a host travels as a numbered letter, which its sender
// keeps until it is acknowledged. So nothing is lost with a host in between: the letters are sent
// again along the new way, and those that had arrived are known by their numbers.
#pragma once

#include <deque>
#include <optional>

#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

/// In place of a host's number: the branch to this host's own agent.
inline constexpr Rank own_agent = -1;

/// What only a relay and those who may be its parent know. None is ever on a command line.
struct Secrets {
  /// The text that comes first in a login, or in a relay's announcement. It has the version too.
  [[nodiscard]] std::string to_line() const;
  static std::optional<Secrets> from_line(std::string_view line);
  static Secrets draw();

  /// A caller says this, and sends nothing more until it has heard the answer. Whatever a login
  /// script prints may come before that.
  [[nodiscard]] std::string call_text() const;
  [[nodiscard]] std::string answer_text() const;

  std::uint64_t door;  ///< Names the socket by which a later login finds the relay.
  std::uint64_t call;
  std::uint64_t answer;
};

struct RelaySettings {
  std::uint32_t most_silent_beats;
  std::uint32_t keep_going;
  std::uint32_t below_front_end;  ///< The front end is its parent, so no other will come.
  std::uint32_t has_started;      ///< It has had a parent, so a new relay must not take its place.
};

/// Where a relay listens. The address is numeric, and empty if it does not.
struct Endpoint {
  std::string address;
  std::string port;
};

/// How to become the parent of a host: by a connection to its endpoint, or else by a login.
struct Adoption {
  /// Throws Error.
  static Adoption parse(Frame frame);
  [[nodiscard]] std::vector<std::byte> serialize() const;

  Secrets secrets;
  RelaySettings settings;
  Endpoint endpoint;
  Texts login;
};

/// How a branch ended.
struct Loss {
  /// Throws Error.
  static Loss parse(Frame frame);
  [[nodiscard]] std::vector<std::byte> serialize() const;

  bool answered = false;  ///< If not, the other side has had no frame.
  bool silent = false;    ///< It was not closed, but timed out.
  std::string last_words;
};

/// Its number, and the kind, rank and payload of a frame.
class Letter {
 public:
  Letter(std::uint64_t number, Kind kind, Rank rank, Bytes payload);

  /// Returns the number, and leaves the frame that was in the letter. Throws Error.
  static std::uint64_t open(Frame& frame);

  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] Bytes bytes() const { return bytes_; }

 private:
  std::uint64_t number_;
  std::vector<std::byte> bytes_;
};

/// One end's record of the letters between the front end and a host.
class Ledger {
 public:
  void keep(Letter letter) { unacknowledged_.push_back(std::move(letter)); }
  void on_acknowledged(std::uint64_t number);
  [[nodiscard]] std::uint64_t last_acknowledged() const { return last_acknowledged_; }
  [[nodiscard]] const std::deque<Letter>& unacknowledged() const { return unacknowledged_; }

  void on_received(std::uint64_t number, std::size_t bytes);
  [[nodiscard]] std::uint64_t last_received() const { return last_received_; }
  /// Whether to acknowledge now. Between beats, that takes a good many bytes.
  bool take_debt(bool at_beat);

 private:
  std::deque<Letter> unacknowledged_;
  std::uint64_t last_acknowledged_ = 0;
  std::uint64_t last_received_ = 0;
  std::size_t owed_bytes_ = 0;
};

}  // namespace tagwire::run
