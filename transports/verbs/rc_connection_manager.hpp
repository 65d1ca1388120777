// Makes, resumes and ends connections, for the owner or on the progress thread.
#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <vector>

#include "transports/verbs/rc_cm_queue_pair.hpp"

namespace tagwire::verbs::rc {

class ConnectionManager;
struct News;
struct Repeating;

constexpr const char* silent = "no longer answers (see TAGWIRE_PEER_TIMEOUT)";

struct Connection final : QueuePair, Hook<News>, Hook<Repeating> {
  /// One that resumes goes from `broken` through the first three again, on a new queue pair.
  enum class Stage : std::uint8_t {
    requesting,
    replying,
    open,
    broken,  ///< Waits for the owner to renew it.
    closing,
    closed,
    declined,
    stranded,  ///< Ended without a word to the peer, so that both may go on over another device.
  };

  Connection(Resources& resources, ConnectionManager& its_manager, const Identity& its_peer,
             const CmAddress& its_cm_address)
      : QueuePair(resources), manager(its_manager), peer(its_peer), cm_address(its_cm_address) {}

  void disconnect() override;
  void give_up() override;
  void fail(std::string_view why) override;

  // These need a Lock.
  [[nodiscard]] bool shakes_hands() const { return stage < Stage::open; }
  [[nodiscard]] bool has_ended() const { return stage >= Stage::closing; }

  ConnectionManager& manager;
  Identity peer;
  CmAddress cm_address;

  // These need a Lock.
  Stage stage = Stage::requesting;
  bool was_open = false;         ///< At either end.
  bool gave_way = false;         ///< It is declined because it could not connect.
  std::uint32_t generation = 0;  ///< Ahead of that in terms() while it is broken.
  Terms peer_terms{};
  std::string reason;  ///< Why it has ended.
  Instant next_repeat;
  Duration waited{};  ///< Summed, not read off the clock, so a job that was suspended lives on.

  // These are the owner's.
  bool announced = false;    ///< The Sink knows of it.
  bool wanted = true;        ///< The Sink has not disconnected it.
  bool heard = false;        ///< Since the last round of probes.
  std::uint32_t breaks = 0;  ///< Since a request last succeeded.
  Instant first_break;
};

/// Calls need a Lock, unless they say otherwise. It never calls the Sink, but leaves news.
class ConnectionManager {
 public:
  /// Throws Error.
  explicit ConnectionManager(Resources& resources);
  ConnectionManager(const ConnectionManager&) = delete;
  ConnectionManager& operator=(const ConnectionManager&) = delete;

  [[nodiscard]] const CmAddress& cm_address() const { return cm_queue_pair_.cm_address(); }
  /// The owner needs no lock for this, since only it reports asynchronous errors.
  [[nodiscard]] bool device_has_failed() const { return !device_failure_.empty(); }
  /// Throws Error if the peer is out of reach, or if either side has had no room for the other.
  Connection& connect(const Identity& peer, const CmAddress& cm_address);
  /// The connection with this queue pair, if any. A message on it shows that the peer has joined.
  Connection* on_first_completion(std::uint32_t number, bool is_message);
  /// These four take their own Lock.
  void fail(Connection& connection, std::string_view reason);
  void disconnect(Connection& connection);
  /// The queue pair has failed in a way that a new one may mend.
  void interrupt(Connection& connection, std::string_view reason);
  void strand(Connection& connection, std::string_view reason);
  void on_async_error(const AsyncError& async_error);
  /// For the owner, with a connection that is broken, suspended and drained.
  void renew(Connection& connection);
  /// For the owner, with one that is declined and drained.
  void discard(Connection& connection);
  /// The peer's connections, if all have ended and nobody has yet to hear of that.
  [[nodiscard]] std::optional<std::vector<Connection*>> ended_with(const Identity& peer) const;
  /// For the owner, which has drained those and keeps none of them.
  void forget(const Identity& peer);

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
  /// A connection that has opened, broken or ended.
  Connection* take_news();

 private:
  using Stage = Connection::Stage;
  using Type = CmMessage::Type;
  /// With the epoch, since a peer's second device may have to reach our only one.
  using Key = std::pair<Identity, std::uint32_t>;

  Connection& add(const Identity& peer, const CmAddress& cm_address);
  void on_cm_message(const CmMessage& message, const CmAddress& cm_address);
  void on_cm_message(Connection& connection, const CmMessage& message);
  void shake_hands(Connection& connection, const CmMessage& message);
  void decline(Connection& connection, std::string_view reason);
  /// Ends one that cannot go on by this device, in the way that lets another take over.
  void cut_off(Connection& connection, std::string_view reason);
  void break_for(Connection& connection, std::uint32_t generation);
  void enter(Connection& connection, Stage stage);
  void end(Connection& connection, Stage stage, std::string_view reason);
  void repeat(Connection& connection);
  void send_cm(const Identity& peer, const CmAddress& cm_address, Type type,
               const Terms& terms = {});
  void note_news(Connection& connection);
  [[nodiscard]] Duration time_to_repeat() const;

  Resources& resources_;
  CmQueuePair cm_queue_pair_;
  std::map<Key, std::unique_ptr<Connection>> connections_;
  std::size_t queue_pairs_ = 0;
  /// Why not. A refusal stands even if room comes free, so that both sides make the same choice.
  std::map<Key, std::string> refusals_;
  std::string device_failure_;  ///< Empty while the device works.
  List<Connection, Repeating> repeating_;
  List<Connection, News> news_;
  std::atomic<bool> has_news_ = false;
  bool took_event_ = false;  ///< Taken asynchronously, though it may be meant for the owner.
  bool leaving_ = false;
};

}  // namespace tagwire::verbs::rc
