// The queue without its waiting: starts and cancels operations, polls the transports, and closes.
// It has no lock or clock, so a simulator can drive it. Only the first use of a peer may block, in
// the functions of its Config.
#pragma once

#include <new>
#include <optional>
#include <set>
#include <string>

#include "lib/queue/copy_poller.hpp"
#include "lib/queue/dispatcher.hpp"
#include "lib/queue/watches.hpp"

namespace tagwire {

/// For an allocation that fails in the middle of progress. Going on would lose a message, or leave
/// a receive posted into a buffer that has gone back to the program.
[[noreturn]] void abort_for_lack_of_memory();

class Engine {
 public:
  using Config = EngineConfig;

  explicit Engine(Config config);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  [[nodiscard]] TransportContext transport_context() {
    return {config_.identity,
            config_.settings,
            protocols_.counters,
            dispatcher_,
            config_.crowded,
            {},
            config_.settings.gpu_rdma ? gpu::driver : nullptr};
  }
  Router& router() { return router_; }
  protocol::Operations& operations() { return protocols_.operations; }
  Counters& counters() { return protocols_.counters; }

  [[nodiscard]] Rank rank() const { return peers_.own_rank(); }
  [[nodiscard]] Rank size() const { return peers_.size(); }

  /// See Queue::connect().
  Rank connect(Bytes address);

  /// Whether the queue is closing, a buffer may be in a GPU's memory, or a context is interrupted.
  /// The shortest paths test this one flag for all.
  [[nodiscard]] bool takes_slow_path() const { return slow_path_; }

  [[nodiscard]] bool inject(Rank to, Label label, Bytes data) {
    return (!slow_path_ || may_inject(to, label.context, data)) && inject_directly(to, label, data);
  }
  /// Stands in for inject() unless the queue takes_slow_path().
  [[nodiscard]] bool inject_directly(Rank to, Label label, Bytes data) {
    protocol::Peer* peer = peers_.known(to);
    return peer != nullptr && protocols_.sender.inject(*peer, label, data);
  }

  protocol::Send& send(Rank to, Label label, const SendBuffer& data, bool synchronous);

  protocol::Receive& receive(const match::Selector& selector, const RecvBuffer& room) {
    protocol::Receive& receive = protocols_.operations.make_receive(selector, room);
    start(receive);
    return receive;
  }
  /// For a receive that has been prepared.
  void start(protocol::Receive& receive) {
    can_post(receive.selector) ? post(receive) : match_or_post(receive);
  }

  /// Whether post() may stand in for start(): nothing that is here can match or fail such a
  /// receive.
  [[nodiscard, gnu::always_inline]] bool can_post(const match::Selector& selector) const {
    if (slow_path_ || matching_.unexpected.may_hold(selector)) return false;
    const protocol::Peer* peer = peers_.known(selector.source);
    if (peer != nullptr) [[likely]]
      return !peer->failed() && !peer->leaving;
    return selector.source == any_source && matching_.wildcard_failures.empty();
  }
  void post(protocol::Receive& receive) { matching_.posted.push(receive); }

  /// The status of the first matching message, or of the reason that none can come; else nothing.
  /// With `claimed`, a message found is taken out of matching and stored there.
  std::optional<Status> probe(const match::Selector& selector,
                              protocol::UnexpectedMessage** claimed = nullptr);
  /// Receives what probe() has claimed. Null is Errc::bad_argument.
  protocol::Receive& receive_claimed(protocol::UnexpectedMessage* message, const RecvBuffer& room);

  /// See NodeAccess::watch().
  protocol::Receive& watch(Rank writer, Label label, const WordCondition& condition);
  Watches& watches() { return watches_; }
  /// See Link::wake_peer().
  bool wake(Rank rank);

  protocol::RegionTable& regions() { return protocols_.regions; }
  protocol::Requester& requester() { return protocols_.requester; }
  [[nodiscard]] RegionKey key_of(const detail::LocalRegion& region) const {
    return protocols_.regions.describe(region, config_.identity).serialize();
  }
  /// See RemoteRegion. Throws Error.
  detail::Target& open_region(Bytes key);

  /// Whether peers depend on this queue while its program computes: for a region, or `for_sends`.
  bool needs_async_progress(bool for_sends);
  /// Says whether that is what the coming polls are for.
  void set_program_absent(bool absent) { protocols_.responder.program_absent = absent; }

  /// See Queue::set_sender_test().
  void set_senders(Context context, std::function<bool(Rank)> sends) {
    matching_.wildcard_failures.set_senders(context, std::move(sends));
  }

  // See FaultAccess.
  protocol::ActiveMessages& active_messages() { return protocols_.active; }
  void send_active(Rank to, Context context, Bytes body);
  bool is_gone(Rank rank);
  [[nodiscard]] std::vector<Rank> failed_peers() const { return matching_.wildcard_failures.all(); }
  void revoke(Context context);
  [[nodiscard]] bool is_revoked(Context context) const {
    return matching_.interruptions.is_revoked(context);
  }
  void retire(Context context);
  void spare_wildcards(Context context, bool (*spared)()) {
    matching_.wildcard_failures.spare(context, spared);
  }
  void hold_wildcards(Context context, std::optional<Rank> failed);
  /// The failed peer that holds up `operation`, if one does.
  [[nodiscard]] std::optional<Rank> holder_of(const protocol::Operation& operation) const;
  void fail_if_held(protocol::Receive& receive);

  /// `operation` must be unfinished.
  void cancel(protocol::Operation& operation);
  void hurry(protocol::Operation& operation);

  /// Each returns whether anything happened.
  bool progress() try {
    bool happened = false;
    for (Transport* transport : router_.active()) happened |= transport->poll();
    if (!protocols_.outbox.backlogged().empty()) [[unlikely]]
      happened |= flush_backlog();
    if (protocols_.requester.backlogged() || protocols_.responder.backlogged()) [[unlikely]]
      happened |= flush_remote_backlog();
    if (!watches_.empty()) [[unlikely]]
      happened |= watches_.poll();
    return happened;
  } catch (const std::bad_alloc&) {
    abort_for_lack_of_memory();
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
  /// The launcher, or another queue, has seen its end. What has arrived from it is delivered first.
  void on_death(const Identity& identity);
  void on_death(Rank rank) { on_death(Identity{config_.identity.key, rank}); }

  [[nodiscard]] StrangerTable& strangers() const { return *config_.strangers; }
  [[nodiscard]] int index() const { return config_.index; }
  PeerTable& peers() { return peers_; }
  void connect_to(Rank rank) {
    if (!closing_) peers_.reach(rank);
  }
  /// Those of `candidates` on which a receive or a probe from any source has depended.
  std::vector<Rank> awaited_among(std::vector<Rank> candidates);
  /// Whether a stranger may yet send what a freed receive is for.
  bool freed_receives_await_strangers();
  void set_crowded(bool crowded);

  // For reports.
  match::PostedQueue& posted() { return matching_.posted; }
  match::UnexpectedQueue& unexpected() { return matching_.unexpected; }
  template <class Visit>
  void for_each_rts(const Visit& visit) {
    peers_.for_each([&](Peer& peer) { peer.rts_sent.for_each(visit); });
  }

  /// Refuses new work and cancels posted receives. Then call wound_down() between polls.
  void begin_closing();
  /// Takes the next step of closing; true once nothing of ours is left to deliver.
  bool wound_down();
  /// Fails what is left and destroys the transports.
  void shut_down();

  [[nodiscard]] std::string explain(const Status& status) const { return peers_.explain(status); }
  /// Prints the open and the rejected transports, if TAGWIRE_EXPLAIN asks for that.
  void explain_transports() const;

 private:
  using Peer = protocol::Peer;

  /// Why no further message can come for `selector`, if so.
  std::optional<Status> obstacle(const match::Selector& selector);
  /// As probe(), for a queue that is not closing.
  std::optional<Status> find_message(const match::Selector& selector,
                                     protocol::UnexpectedMessage** claimed);
  void match_or_post(protocol::Receive& receive);
  [[nodiscard]] bool may_inject(Rank to, Context context, Bytes data) const;
  /// Why no operation may start in `context`, if so.
  [[nodiscard]] Errc refusal(Context context) const;
  void update_slow_path();
  /// Marks a room in a GPU's memory.
  void locate(RecvBuffer& room);
  void poll_copies_from_now_on();
  void cancel_send(protocol::Send& send);
  void fail_posted(protocol::Receive& receive, Errc error, Rank culprit);
  bool flush_backlog();
  bool flush_remote_backlog();

  Config config_;
  Protocols protocols_;
  Matching matching_;
  Watches watches_{protocols_.operations};
  PeerTable peers_;
  Dispatcher dispatcher_;
  std::uint64_t services_ = 0;
  std::set<Context> probed_;  ///< From any source, since the last awaited_among().
  bool closing_ = false;
  bool slow_path_ = gpu::driver != nullptr;
  std::optional<CopyPoller> copy_poller_;  ///< From the first GPU buffer on.
  Router router_;                          ///< Last, so that the transports go first.
};

}  // namespace tagwire
