// Makes and ends connections, for the owner or on the progress thread.
#pragma once

#include <atomic>
#include <map>

#include "transports/verbs/rc_cm_queue_pair.hpp"

namespace tagwire::verbs::rc {

class ConnectionManager;
struct News;
struct Repeating;

struct Connection final : QueuePair, Hook<News>, Hook<Repeating> {
  enum class Stage : std::uint8_t { requesting, replying, open, closing, closed, declined };

  Connection(Resources& resources, ConnectionManager& its_manager, const Identity& its_peer,
             const CmAddress& its_cm_address)
      : QueuePair(resources), manager(its_manager), peer(its_peer), cm_address(its_cm_address) {}

  void disconnect() override;
  void fail(std::string_view why) override;

  ConnectionManager& manager;
  Identity peer;
  CmAddress cm_address;

  // These need a Lock.
  Stage stage = Stage::requesting;
  bool was_open = false;
  std::string reason;  ///< Why it has ended.
  Instant next_repeat;
  Duration waited{};  ///< Summed, not read off the clock, so a job that was suspended lives on.

  // These are the owner's.
  bool announced = false;  ///< The Sink knows of it.
  bool wanted = true;      ///< The Sink has not disconnected it.
  bool heard = false;      ///< Since the last round of probes.
};

/// Calls need a Lock, unless they say otherwise. It never calls the Sink, but leaves news.
class ConnectionManager {
 public:
  /// Throws Error.
  explicit ConnectionManager(Resources& resources);
  ConnectionManager(const ConnectionManager&) = delete;
  ConnectionManager& operator=(const ConnectionManager&) = delete;

  [[nodiscard]] const CmAddress& cm_address() const { return cm_queue_pair_.cm_address(); }
  /// Throws Error if the peer is out of reach, or if either side has had no room for the other.
  Connection& connect(const Identity& peer, const CmAddress& cm_address);
  /// The connection with this queue pair, if any. A message on it shows that the peer has joined.
  Connection* on_first_completion(std::uint32_t number, bool is_message);
  /// These two take their own Lock.
  void fail(Connection& connection, std::string_view reason);
  void disconnect(Connection& connection);
  void on_async_error(const AsyncError& async_error);

  /// Answers and repeats CM messages; returns whether any came.
  bool serve();
  /// The same, and the shared completion channel becomes readable when there are more.
  void arm();
  /// The same on the progress thread. Returns how long the next call can wait.
  Duration async_poll();
  /// How long the owner may sleep.
  [[nodiscard]] Duration sleep_limit() const;

  /// Ends all connections, and turns new ones away.
  void leave();
  /// Whether some CM message awaits its answer.
  [[nodiscard]] bool repeating() const { return !repeating_.empty(); }

  /// Needs no Lock.
  [[nodiscard]] bool has_news() const { return has_news_.load(std::memory_order_relaxed); }
  /// A connection that has opened or ended.
  Connection* take_news();

 private:
  using Stage = Connection::Stage;
  using Type = CmMessage::Type;

  Connection& add(const Identity& peer, const CmAddress& cm_address);
  void on_cm_message(const CmMessage& message, const CmAddress& cm_address);
  void on_cm_message(Connection& connection, const CmMessage& message);
  void on_decline(Connection& connection);
  void enter(Connection& connection, Stage stage);
  void end(Connection& connection, Stage stage, std::string_view reason);
  void repeat(Connection& connection);
  void send_cm(const Identity& peer, const CmAddress& cm_address, Type type,
               const Terms& terms = {});
  void note_news(Connection& connection);
  [[nodiscard]] Duration time_to_repeat() const;

  Resources& resources_;
  CmQueuePair cm_queue_pair_;
  std::map<Identity, std::unique_ptr<Connection>> connections_;
  std::size_t queue_pairs_ = 0;
  /// Why not. A refusal stands even if room comes free, so that both sides make the same choice.
  std::map<Identity, std::string> refusals_;
  List<Connection, Repeating> repeating_;
  List<Connection, News> news_;
  std::atomic<bool> has_news_ = false;
  bool took_event_ = false;  ///< Taken asynchronously, though it may be meant for the owner.
  bool leaving_ = false;
};

}  // namespace tagwire::verbs::rc
