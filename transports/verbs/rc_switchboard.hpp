// Makes and ends connections, for the owner or on the attendant's thread.
#pragma once

#include <atomic>
#include <map>

#include "transports/verbs/rc_greeter.hpp"

namespace tagwire::verbs::rc {

class Switchboard;
struct News;
struct Repeating;

struct Connection final : QueuePair, Hook<News>, Hook<Repeating> {
  enum class Stage : std::uint8_t { requesting, replying, open, closing, closed, declined };

  Connection(Station& station, Switchboard& its_switchboard, const Identity& its_peer,
             const Door& its_door)
      : QueuePair(station), switchboard(its_switchboard), peer(its_peer), door(its_door) {}

  void disconnect() override;
  void fail(std::string_view why) override;

  Switchboard& switchboard;
  Identity peer;
  Door door;

  // These need a Turn.
  Stage stage = Stage::requesting;
  bool was_open = false;
  std::string reason;  ///< Why it has ended.
  Instant next_greeting;
  Duration waited{};  ///< Summed, not read off the clock, so a job that was suspended lives on.

  // These are the owner's.
  bool announced = false;  ///< The Sink knows of it.
  bool wanted = true;      ///< The Sink has not disconnected it.
  bool heard = false;      ///< Since the last round of probes.
};

/// Calls need a Turn, unless they say otherwise. It never calls the Sink, but leaves news.
class Switchboard {
 public:
  /// Throws Error.
  explicit Switchboard(Station& station);
  Switchboard(const Switchboard&) = delete;
  Switchboard& operator=(const Switchboard&) = delete;

  [[nodiscard]] const Door& door() const { return greeter_.door(); }
  /// Throws Error if the peer is out of reach, or if either side has had no room for the other.
  Connection& connect(const Identity& peer, const Door& door);
  /// The connection with this queue pair, if any. A message on it shows that the peer has joined.
  Connection* on_first_completion(std::uint32_t number, bool is_message);
  /// These two take their own Turn.
  void fail(Connection& connection, std::string_view reason);
  void disconnect(Connection& connection);
  void on_mishap(const Mishap& mishap);

  /// Answers and repeats greetings; returns whether any came.
  bool serve();
  /// The same, and the station's channel becomes readable when there are more.
  void arm();
  /// The same on the attendant's thread. Returns how long the next call can wait.
  Duration tend();
  /// How long the owner may sleep.
  [[nodiscard]] Duration sleep_limit() const;

  /// Ends all connections, and turns new ones away.
  void leave();
  /// Whether some greeting awaits its answer.
  [[nodiscard]] bool repeating() const { return !repeating_.empty(); }

  /// Needs no Turn.
  [[nodiscard]] bool has_news() const { return has_news_.load(std::memory_order_relaxed); }
  /// A connection that has opened or ended.
  Connection* take_news();

 private:
  using Stage = Connection::Stage;
  using Type = Greeting::Type;

  Connection& add(const Identity& peer, const Door& door);
  void on_greeting(const Greeting& greeting, const Door& door);
  void on_greeting(Connection& connection, const Greeting& greeting);
  void on_decline(Connection& connection);
  void enter(Connection& connection, Stage stage);
  void end(Connection& connection, Stage stage, std::string_view reason);
  void repeat(Connection& connection);
  void greet(const Identity& peer, const Door& door, Type type, const Terms& terms = {});
  void note_news(Connection& connection);
  [[nodiscard]] Duration time_to_repeat() const;

  Station& station_;
  Greeter greeter_;
  std::map<Identity, std::unique_ptr<Connection>> connections_;
  std::size_t queue_pairs_ = 0;
  /// Why not. A refusal stands even if room comes free, so that both sides make the same choice.
  std::map<Identity, std::string> refusals_;
  List<Connection, Repeating> repeating_;
  List<Connection, News> news_;
  std::atomic<bool> has_news_ = false;
  bool took_event_ = false;  ///< The attendant did, and it may have been meant to wake the owner.
  bool leaving_ = false;
};

}  // namespace tagwire::verbs::rc
