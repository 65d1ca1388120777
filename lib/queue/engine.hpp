// The queue without its waiting: joins matching, the protocols and the transports. Nothing here
// blocks, locks or reads a clock, so a simulator can drive it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/match/queues.hpp"
#include "lib/protocol/receiver.hpp"
#include "lib/protocol/sender.hpp"
#include "lib/protocol/withdrawals.hpp"
#include "lib/queue/router.hpp"
#include "lib/queue/wildcard_failures.hpp"

namespace tagwire {

class Engine final : Sink {
 public:
  struct Config {
    Identity identity;
    Rank job_size = 1;
    Settings settings;
    /// The address of another rank of the job. May throw Error.
    std::function<Address(Rank)> directory;
    void* owner = nullptr;  ///< Stored in every operation.
    bool crowded = false;
    /// Asked, and may wait briefly, when a rank of the job cannot be reached.
    std::function<bool(Rank)> has_died{};
  };

  explicit Engine(Config config);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  [[nodiscard]] TransportContext transport_context() {
    return {config_.identity, config_.settings, counters_, *this, config_.crowded};
  }
  Router& router() { return router_; }
  protocol::Operations& operations() { return operations_; }
  Counters& counters() { return counters_; }

  [[nodiscard]] Rank rank() const { return static_cast<Rank>(config_.identity.rank); }
  [[nodiscard]] Rank size() const { return static_cast<Rank>(peers_.size()); }

  /// See Queue::connect().
  Rank connect(Bytes address);

  [[nodiscard]] bool inject(Rank to, Label label, Bytes data) {
    protocol::Peer* peer = known(to);
    return peer != nullptr && !closing_ && sender_.inject(*peer, label, data);
  }

  protocol::Send& send(Rank to, Label label, const SendBuffer& data, bool synchronous);

  protocol::Receive& receive(const match::Selector& selector, const RecvBuffer& room);

  /// Whether post() may stand in for receive(): nothing can match, fail or allocate.
  [[nodiscard]] bool can_post(Rank source) const {
    return unexpected_.size() == 0 && all_well_ && operations_.has_spare_receive() &&
           (source == any_source || known(source) != nullptr);
  }
  protocol::Receive& post(const match::Selector& selector, const RecvBuffer& room) {
    protocol::Receive& receive = operations_.reuse_receive(selector, room);
    posted_.push(receive);
    return receive;
  }

  /// The status of the first matching message, or of the reason that none can come; else nothing.
  /// With `claimed`, a message found is taken out of matching and stored there.
  std::optional<Status> probe(const match::Selector& selector, protocol::Held** claimed = nullptr);
  /// Receives what probe() has claimed. Null is Errc::bad_argument.
  protocol::Receive& receive_claimed(protocol::Held* held, const RecvBuffer& room);

  /// See Queue::set_senders().
  void set_senders(Context context, std::span<const Rank> senders) {
    wildcard_failures_.set_senders(context, senders);
  }

  /// `operation` must be unfinished.
  void cancel(protocol::Operation& operation);
  void hurry(protocol::Operation& operation);

  /// Each returns whether anything happened.
  bool progress() {
    bool happened = false;
    for (Transport* transport : router_.active()) happened |= transport->poll();
    if (!outbox_.backlogged().empty()) [[unlikely]]
      happened |= flush_backlog();
    return happened;
  }
  bool service();
  /// Takes in all that has arrived, even on a transport that was being polled only now and then.
  bool catch_up();

  /// Whether all that was sent is delivered, and no message is half received.
  bool settled();
  /// Whether a receive is posted that nobody can wait for or hear of.
  bool has_freed_receives();

  /// Whether nothing would happen here, or at a peer because of us, until a new message comes.
  bool at_rest();
  /// Whether a peer from outside the job is known.
  [[nodiscard]] bool has_strangers() const { return !strangers_.empty(); }
  /// The launcher has seen this rank's end. What has arrived from it is delivered first.
  void on_death(Rank rank);

  // For reports.
  match::PostedQueue& posted() { return posted_; }
  match::UnexpectedQueue& unexpected() { return unexpected_; }
  template <class Visit>
  void for_each_offer(const Visit& visit) {
    for (const auto& peer : peers_) {
      if (peer) peer->offered.for_each(visit);
    }
  }

  /// Refuses new work and cancels posted receives. Then call wound_down() between polls.
  void begin_closing();
  /// Takes the next step of closing; true once nothing of ours is left to deliver.
  bool wound_down();
  /// Fails what is left and destroys the transports.
  void shut_down();

  [[nodiscard]] std::string explain(const Status& status) const;
  /// Prints the open and the rejected transports, if TAGWIRE_EXPLAIN asks for that.
  void explain_transports() const;

 private:
  using Peer = protocol::Peer;

  [[nodiscard]] Peer* known(Rank rank) const {
    return static_cast<std::size_t>(rank) < peers_.size() ? peers_[rank].get() : nullptr;
  }

  /// Why no further message can come for `selector`, if so.
  std::optional<Status> obstacle(const match::Selector& selector);
  void remove_unexpected(protocol::Held& held) {
    unexpected_.remove(held);
    withdrawals_.forget(held);
  }
  void trim_pools();
  void cancel_send(protocol::Send& send);
  bool flush_backlog();

  // engine_peers.cpp
  /// Connects on first use. Null if there is no such rank.
  Peer* reach(Rank rank);
  Rank rank_of(const Identity& identity);
  /// Throws Error.
  [[nodiscard]] QueueAddress address_of(Rank rank) const;
  Peer& add_peer(Rank rank);
  void attach(Peer& peer, Link& link);
  void on_goodbye(Peer& peer);
  void fail_peer(Peer& peer, Errc error, std::string reason);
  /// Ends the posted receives whose selectors `concerned` accepts.
  template <class Concerned>
  void fail_receives(Errc error, Rank culprit, const Concerned& concerned);
  void accept(const Identity& identity, Link& link) override;
  void declined(Link& link, std::string_view reason) override;
  void lost(Link& link, std::string_view reason) override;

  // engine_rails.cpp
  /// Gives `link` its owner, and a siding unless it has a track already.
  static protocol::Siding& siding_for(Peer& peer, Link& link);
  void open_rails(Peer& peer);
  void on_siding_lost(Peer& peer, std::string_view reason);
  /// Ends all rails to the peer, and moves their windows to the first link.
  void derail(Peer& peer, std::string_view reason);
  void report_failed_rails(const Peer& peer);

  // engine_explain.cpp
  void explain_new_peers();
  void explain_way(const Peer& peer, std::span<const Rail> rails) const;

  // engine_arrivals.cpp
  /// For a link that is not the first, or a peer that has failed. False if the message is void.
  static bool admit_aside(Peer& peer, Link& link, const Header& header);
  bool deliver(Link& link, const Header& header, Bytes payload) override;
  void transferred(Transfer& transfer, bool copied) override;
  void landed(Link& link, std::uint32_t notice) override;
  Link* writer_of(std::uint32_t notice) override { return fetcher_.link_of(notice); }
  void on_violation(Peer& peer, const protocol::Violation& violation);
  bool on_eager(Peer& peer, const Header& header, Bytes payload);
  void on_other(Peer& peer, Link& link, const Header& header, Bytes payload);
  void on_offer(Peer& peer, const Header& header, Bytes payload);
  void on_withdraw(Peer& peer, Bytes payload);
  /// False if the peer has been cut off for passing TAGWIRE_MAX_UNEXPECTED.
  bool admit_unexpected(Peer& peer);
  void cut_off(Peer& peer, std::string reason);

  Config config_;
  Counters counters_;
  protocol::Operations operations_;
  protocol::Outbox outbox_;
  protocol::Credits credits_;
  protocol::Sender sender_;
  protocol::Fetcher fetcher_;
  protocol::Receiver receiver_;
  match::PostedQueue posted_;
  match::UnexpectedQueue unexpected_;
  protocol::Withdrawals withdrawals_{unexpected_};
  WildcardFailures wildcard_failures_;

  std::vector<std::unique_ptr<Peer>> peers_;   ///< By rank; null until first used.
  std::map<Identity, Rank> strangers_;         ///< Peers outside the job.
  std::map<Rank, Address> given_addresses_;    ///< To connect(), in case a link is declined.
  std::map<Rank, std::string> reasons_;        ///< Why each failed peer did.
  std::map<Rank, std::string> rail_troubles_;  ///< Not yet reported.
  std::vector<Rank> unexplained_;              ///< New peers, for TAGWIRE_EXPLAIN.
  std::uint64_t services_ = 0;
  bool all_well_ = true;  ///< No peer has left or failed, nor are we closing.
  bool closing_ = false;
  bool said_goodbye_ = false;

  Router router_;
};

}  // namespace tagwire
