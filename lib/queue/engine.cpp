#include "lib/queue/engine.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "lib/queue/route_log.hpp"

namespace tagwire {

using protocol::Operation;
using protocol::Receive;
using protocol::Send;
using protocol::UnexpectedMessage;

namespace {

bool is_freed(const Receive& receive) {
  return receive.released && receive.continuation == nullptr;
}

}  // namespace

void abort_for_lack_of_memory() {
  (void)std::fputs("tagwire: memory ran out while messages were under way\n", stderr);
  std::abort();
}

Engine::Engine(Config config)
    : config_(std::move(config)),
      protocols_(config_.settings, config_.owner, config_.node_memory),
      peers_(config_, protocols_, matching_, router_),
      dispatcher_(config_.settings, protocols_, matching_, peers_, router_),
      router_(transport_context()) {}

Engine::~Engine() { shut_down(); }

Rank Engine::connect(Bytes address) {
  if (closing_) throw Error(Errc::closed, describe(Errc::closed));
  return peers_.connect(address);
}

Errc Engine::refusal(Context context) const {
  return closing_ ? Errc::closed : is_revoked(context) ? Errc::revoked : Errc::ok;
}

void Engine::update_slow_path() {
  slow_path_ = closing_ || gpu::driver != nullptr || matching_.interruptions.any();
}

bool Engine::may_inject(Rank to, Context context, Bytes data) const {
  // The size first, which spares a larger message a second question to the driver.
  const Peer* peer = peers_.known(to);
  return refusal(context) == Errc::ok && peer != nullptr && data.size() < peer->inject_below &&
         (data.empty() || !gpu::holds(data.data()));
}

void Engine::locate(RecvBuffer& room) {
  if (gpu::driver == nullptr || !gpu::Payload{Cursor{room}}.on_gpu()) return;
  room.layout = gpu::marked(room.layout);
  poll_copies_from_now_on();
}

void Engine::poll_copies_from_now_on() {
  if (!copy_poller_) router_.poll_also(copy_poller_.emplace(protocols_));
}

Send& Engine::send(Rank to, Label label, const SendBuffer& data, bool synchronous) {
  Send& send = protocols_.operations.make_send(label, data, synchronous);
  if (slow_path_ && refusal(label.context) != Errc::ok) [[unlikely]] {
    protocols_.operations.fail(send, refusal(label.context), to);
  } else if (Peer* peer = peers_.reach(to); peer == nullptr) {
    protocols_.operations.fail(send, Errc::bad_rank, to);
  } else if (peer->failed()) {
    protocols_.operations.fail(send, peer->failure, to);
  } else if (data.size > protocol::max_length) {
    protocols_.operations.fail(send, Errc::bad_argument, to);
  } else {
    if (gpu::driver != nullptr && protocols_.gpu_sender.adopt(send)) poll_copies_from_now_on();
    protocols_.sender.start(*peer, send);
  }
  return send;
}

std::optional<Status> Engine::obstacle(const match::Selector& selector) {
  Rank source = selector.source;
  if (source == any_source) {
    source = matching_.wildcard_failures.take(selector.context).value_or(any_source);
    if (source == any_source) return std::nullopt;
  }
  const Peer* peer = peers_.reach(source);
  if (peer == nullptr) return Status{Errc::bad_rank, source};
  if (peer->failed()) return Status{peer->failure, source};
  if (peer->leaving) return Status{Errc::peer_closed, source};
  return std::nullopt;
}

void Engine::match_or_post(Receive& receive) {
  const match::Selector& selector = receive.selector;
  if (slow_path_) [[unlikely]] {
    const Errc error = refusal(selector.context);
    if (error != Errc::ok) return protocols_.operations.fail(receive, error, selector.source);
    locate(receive.room);
  }
  UnexpectedMessage* message = nullptr;
  if (const std::optional<Status> found = find_message(selector, &message); !found) {
    matching_.posted.push(receive);
  } else if (message == nullptr) {
    protocols_.operations.fail(receive, found->error, found->source);
  } else {
    protocols_.receiver.take_unexpected(*message, receive);
  }
}

std::optional<Status> Engine::probe(const match::Selector& selector, UnexpectedMessage** claimed) {
  if (selector.source == any_source && strangers().version() != 0) probed_.insert(selector.context);
  if (!slow_path_) return find_message(selector, claimed);
  const Errc error = refusal(selector.context);
  if (error != Errc::ok) return Status{error, selector.source};
  if (const std::optional<Status> found = find_message(selector, claimed)) return found;
  const std::optional<Rank> failed = matching_.interruptions.holder_of(selector);
  return failed ? std::optional{Status{Errc::peer_failed, *failed}} : std::nullopt;
}

std::optional<Status> Engine::find_message(const match::Selector& selector,
                                           UnexpectedMessage** claimed) {
  peers_.reach(selector.source);  // First, since connecting may deliver messages.
  auto* message = static_cast<UnexpectedMessage*>(matching_.unexpected.find(selector));
  if (message == nullptr) return obstacle(selector);
  if (claimed != nullptr) {
    matching_.remove_unexpected(*message);
    *claimed = message;
  }
  return message->status();
}

Receive& Engine::receive_claimed(UnexpectedMessage* message, const RecvBuffer& room) {
  Receive& receive = protocols_.operations.make_receive({any_source, any_tag()}, room);
  if (message == nullptr || closing_) {
    protocols_.operations.fail(receive, closing_ ? Errc::closed : Errc::bad_argument, any_source);
  } else {
    if (slow_path_) locate(receive.room);
    protocols_.receiver.take_unexpected(*message, receive);
  }
  return receive;
}

Receive& Engine::watch(Rank writer, Label label, const WordCondition& condition) {
  Receive& receive = protocols_.operations.make_receive({writer, {label.tag, label.context}}, {});
  if (slow_path_ && refusal(label.context) != Errc::ok) {
    protocols_.operations.fail(receive, refusal(label.context), writer);
  } else {
    watches_.add(receive, peers_.reach(writer), condition);
  }
  return receive;
}

bool Engine::wake(Rank rank) {
  const Peer* peer = closing_ ? nullptr : peers_.reach(rank);
  return peer != nullptr && !peer->failed() && peer->link->wake_peer();
}

detail::Target& Engine::open_region(Bytes key) {
  if (closing_) throw Error(Errc::closed, describe(Errc::closed));
  const protocol::RegionDescriptor region = protocol::RegionDescriptor::parse(key);
  Peer* owner = peers_.reach(peers_.find_rank(region.owner));
  if (owner == nullptr) {
    throw Error(Errc::bad_rank, "the region's owner is not in this job, and not connected");
  }
  return protocols_.requester.open(*owner, region, protocols_.regions);
}

bool Engine::needs_async_progress(bool for_sends) {
  return protocols_.regions.any_asynchronous() ||
         (for_sends && !(protocols_.sender.idle() && protocols_.outbox.backlogged().empty()));
}

void Engine::cancel_send(Send& send) {
  const bool to_self = send.peer->is_self;
  protocols_.sender.cancel(send);
  // Nobody else has a say in that, so programs expect the outcome at once.
  while (to_self && !send.done.load(std::memory_order_relaxed) && progress()) continue;
}

void Engine::cancel(Operation& operation) {
  if (operation.is_send) return cancel_send(static_cast<Send&>(operation));
  auto& receive = static_cast<Receive&>(operation);
  if (receive.linked()) fail_posted(receive, Errc::cancelled, receive.selector.source);
}

void Engine::fail_posted(Receive& receive, Errc error, Rank culprit) {
  matching_.posted.remove(receive);
  protocols_.operations.fail(receive, error, culprit);
}

void Engine::send_active(Rank to, Context context, Bytes body) {
  if (Peer* peer = peers_.reach(to)) protocols_.active.send(*peer, context, body);
}

bool Engine::is_gone(Rank rank) {
  const Peer* peer = peers_.reach(rank);
  return peer == nullptr || peer->failed() || peer->leaving;
}

void Engine::revoke(Context context) {
  matching_.interruptions.revoke(context);
  update_slow_path();
  dispatcher_.on_revoked(context);
  watches_.revoke(context);
  matching_.posted.for_each([&](match::Posted& posted) {
    if (posted.selector.context != context) return;
    fail_posted(static_cast<Receive&>(posted), Errc::revoked, posted.selector.source);
  });
  protocols_.outbox.backlogged().for_each(
      [&](Peer& peer) { protocols_.sender.revoke(peer, context); });
}

void Engine::retire(Context context) {
  matching_.interruptions.retire(context);
  update_slow_path();
}

void Engine::hold_wildcards(Context context, std::optional<Rank> failed) {
  matching_.interruptions.hold(context, failed);
  update_slow_path();
}

std::optional<Rank> Engine::holder_of(const Operation& operation) const {
  if (operation.is_send) return std::nullopt;
  const auto& receive = static_cast<const Receive&>(operation);
  return receive.linked() ? matching_.interruptions.holder_of(receive.selector) : std::nullopt;
}

void Engine::fail_if_held(Receive& receive) {
  if (const auto failed = holder_of(receive)) fail_posted(receive, Errc::peer_failed, *failed);
}

void Engine::hurry(Operation& operation) {
  if (operation.is_send) return;
  if (protocol::Fetch* fetch = static_cast<Receive&>(operation).fetch)
    protocols_.rendezvous.hurry(*fetch);
}

bool Engine::flush_backlog() {
  bool posted = false;
  auto& backlogged = protocols_.outbox.backlogged();
  backlogged.for_each([&](Peer& peer) { posted |= protocols_.sender.flush(peer); });
  // Links may share the device's room, so the first turn goes round.
  if (Peer* first = backlogged.pop_front()) backlogged.push_back(*first);
  return posted;
}

bool Engine::flush_remote_backlog() {
  const bool responded = protocols_.responder.flush_backlog();
  return protocols_.requester.flush_backlog() || responded;
}

bool Engine::service() try {
  constexpr std::uint64_t services_per_trim = 64;
  const bool thorough = ++services_ % services_per_trim == 0;
  const bool happened = router_.service();
  dispatcher_.service();
  peers_.log_new_routes();
  if (peers_.may_forget(thorough) && !closing_) {
    peers_.forget_strangers([&](Rank rank) { dispatcher_.forget(rank); });
  }
  if (!thorough) return happened;
  try {
    protocols_.trim();
    matching_.trim();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it has changed nothing.
  }
  return happened;
} catch (const std::bad_alloc&) {
  abort_for_lack_of_memory();
}

std::vector<Rank> Engine::awaited_among(std::vector<Rank> candidates) {
  std::set<Context> contexts = std::exchange(probed_, {});
  if (candidates.empty()) return candidates;
  matching_.posted.for_each([&](const match::Posted& receive) {
    if (receive.selector.source == any_source) contexts.insert(receive.selector.context);
  });
  std::erase_if(candidates, [&](Rank rank) {
    return std::ranges::none_of(
        contexts, [&](Context it) { return matching_.wildcard_failures.concerns(it, rank); });
  });
  return candidates;
}

// The senders are gathered first, since connecting to one may end receives.
bool Engine::freed_receives_await_strangers() {
  const std::vector<Rank> held = strangers().held();
  if (held.empty()) return false;
  std::set<Rank> senders;
  matching_.posted.for_each([&](match::Posted& posted) {
    if (!is_freed(static_cast<Receive&>(posted))) return;
    const match::Selector& wanted = posted.selector;
    for (const Rank rank : held) {
      if (wanted.source == rank || (wanted.source == any_source &&
                                    matching_.wildcard_failures.concerns(wanted.context, rank))) {
        senders.insert(rank);
      }
    }
  });
  return std::ranges::count_if(senders, [&](Rank it) { return peers_.may_send_more(it); }) > 0;
}

void Engine::set_crowded(bool crowded) {
  config_.crowded = crowded;
  for (Transport* transport : router_.active()) transport->set_crowded(crowded);
}

void Engine::on_death(const Identity& identity) {
  // Other peers may never let the polls run dry.
  constexpr int most_polls = 1 << 16;
  service();
  for (int polls = 0; polls < most_polls && progress(); ++polls) continue;
  peers_.on_death(identity);
}

bool Engine::catch_up() {
  for (Transport* transport : router_.active()) transport->arm();
  return service() || progress();
}

void Engine::begin_closing() {
  peers_.log_new_routes();
  closing_ = slow_path_ = true;
  watches_.cancel_all();
  matching_.posted.for_each(
      [&](match::Posted& receive) { cancel(static_cast<Receive&>(receive)); });
}

bool Engine::wound_down() {
  // A goodbye voids each RTS of the peer, so it waits for the fetches that have begun.
  if (!protocols_.rendezvous.idle()) return false;
  peers_.say_goodbye();
  return settled();
}

bool Engine::settled() { return protocols_.sender.idle() && at_rest(); }

bool Engine::at_rest() {
  const auto transports = router_.active();
  return protocols_.outbox.backlogged().empty() && protocols_.rendezvous.idle() &&
         !protocols_.receiver.assembling() && protocols_.requester.idle() &&
         !protocols_.responder.backlogged() &&
         std::all_of(transports.begin(), transports.end(), std::mem_fn(&Transport::drained));
}

bool Engine::has_freed_receives() {
  bool any = false;
  matching_.posted.for_each(
      [&](match::Posted& posted) { any |= is_freed(static_cast<Receive&>(posted)); });
  return any;
}

void Engine::shut_down() {
  begin_closing();
  peers_.for_each([&](Peer& peer) { peers_.fail(peer, Errc::closed, "this queue was closed"); });
  router_.destroy_transports();
  if (gpu::driver != nullptr) gpu::driver->unmap_idle();
  if (!copy_poller_) return;
  copy_poller_.reset();
  protocols_.gpu_sender.unpin_all();
  protocols_.gpu_receiver.pool.clear();
}

void Engine::explain_transports() const {
  if (config_.settings.explain) log_transports(rank(), router_);
}

}  // namespace tagwire
