#include "lib/queue/dispatcher.hpp"

#include <fmt/core.h>

#include "lib/base/system.hpp"
#include "lib/protocol/mapped_rows.hpp"

namespace tagwire {

using protocol::Kind;
using protocol::Receive;
using protocol::UnexpectedMessage;
using protocol::value_of;
using protocol::Violation;

namespace {

match::Envelope envelope_of(const protocol::Peer& peer, const Header& header) {
  return {Context{header.first}, header.second, peer.rank};
}

}  // namespace

inline bool Dispatcher::on_eager(Peer& peer, const Header& header, Bytes payload) {
  const std::size_t length = value_of(header);
  protocol::Receiver::check_eager(peer, length, payload);
  const match::Envelope envelope = envelope_of(peer, header);
  if (auto* receive = static_cast<Receive*>(matching_.posted.take(envelope))) [[likely]] {
    protocols_.receiver.take_eager(peer, *receive, envelope, length, payload);
    // With no receive left, a further message would only be copied twice.
    return !matching_.posted.empty() || peer.assembly.active();
  }
  if (admit_unexpected(peer, envelope.context)) {
    hold_eager(peer, envelope, length, payload);
  } else if (!peer.failed()) {
    protocols_.receiver.skip_eager(peer, length, payload);
  }
  return true;
}

void Dispatcher::hold_eager(Peer& peer, const match::Envelope& envelope, std::size_t length,
                            Bytes payload) {
  try {
    matching_.unexpected.push(protocols_.receiver.hold_eager(peer, envelope, length, payload));
  } catch (const std::bad_alloc&) {
    cut_off(peer, "it was cut off because there was no memory for its message");
  }
}

bool Dispatcher::admit_aside(Peer& peer, Link& link, const Header& header) {
  if (peer.failed()) {
    link.disconnect();
    return false;
  }
  const Kind kind = protocol::kind_of(header);
  if (kind != Kind::cts && kind != Kind::data && kind != Kind::spoiled && kind != Kind::resume)
    peer.other_link = &link;
  return true;
}

bool Dispatcher::deliver(Link& link, const Header& header, Bytes payload) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  if (peer.failed() || &link != peer.link) [[unlikely]] {
    if (!admit_aside(peer, link, header)) return true;
  }
  try {
    if (protocol::kind_of(header) == Kind::eager) [[likely]]
      return on_eager(peer, header, payload);
    on_other(peer, link, header, payload);
  } catch (const Violation& violation) {
    on_violation(peer, violation);
  }
  return !matching_.posted.empty() || protocol::kind_of(header) != Kind::fragment ||
         peer.assembly.active();
}

// Takes the messages that are whole and meet the earliest receive, which in a stream is all of
// them.
std::size_t Dispatcher::deliver_burst(Link& link, std::span<const FlatMessage> burst) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  if (peer.failed() || &link != peer.link || peer.assembly.active()) return 0;
  match::PostedQueue& posted = matching_.posted;
  const Rank source = peer.rank;
  std::int64_t allowance = peer.allowance;
  auto next = burst.begin();
  for (; next != burst.end() && allowance > 0; ++next) {
    const Header& header = *next->header;
    const std::size_t length = next->length;
    if (header.control != protocol::header_of(Kind::eager, length).control) break;
    const match::Envelope envelope{Context{header.first}, header.second, source};
    auto* receive = static_cast<Receive*>(posted.first_if_accepts(envelope));
    if (receive == nullptr || !receive->has_plain_room_for(length)) break;
    posted.remove(*receive);
    allowance -= protocol::Credits::cost(length);
    protocols_.receiver.take_whole(*receive, envelope, next->payload());
  }
  if (next != burst.begin()) protocols_.credits.charge_down_to(peer, allowance);
  return next - burst.begin();
}

void Dispatcher::on_other(Peer& peer, Link& link, const Header& header, Bytes payload) {
  switch (protocol::kind_of(header)) {
    case Kind::fragment: return protocols_.receiver.on_fragment(peer, payload);
    case Kind::rts: return on_rts(peer, header, payload);
    case Kind::cts:
      if (&link == peer.link) return protocols_.sender.on_cts(peer, peer, header, payload);
      return protocols_.sender.on_cts(peer, peer.rail_for(link), header, payload);
    case Kind::data: return protocols_.rendezvous.on_data(peer, header, payload);
    case Kind::spoiled: return protocols_.rendezvous.on_spoiled(peer, header);
    case Kind::fin: return protocols_.sender.on_fin(peer, header.first);
    case Kind::withdraw: return on_withdraw(peer, payload);
    case Kind::withdrawn: return on_withdrawn(peer, header);
    case Kind::credit: return protocol::Credits::on_credit(peer, value_of(header));
    case Kind::recall: return protocols_.credits.on_recall(peer, value_of(header));
    case Kind::repay: return protocols_.credits.on_repay(peer, value_of(header));
    case Kind::full: peer.budget_full = true; return;
    case Kind::goodbye: return peers_.on_goodbye(peer);
    case Kind::sends_no_more: return peers_.on_end_of_sends(peer);
    case Kind::rails_failed: return rails_.fail_rails(peer, "it has given them up");
    case Kind::resume: return failover_.on_resume(peer, link, value_of(header));
    case Kind::active: return protocols_.active.on_part(peer, header, payload);
    case Kind::put:
    case Kind::get:
    case Kind::accumulate:
    case Kind::compare_swap:
    case Kind::flush:
    case Kind::key_request: return protocols_.responder.on_request(peer, link, header, payload);
    case Kind::response: return protocols_.requester.on_response(peer, header, payload);
    default: throw Violation{"a message of an unknown kind"};
  }
}

void Dispatcher::on_rts(Peer& peer, const Header& header, Bytes payload) {
  const std::size_t length = value_of(header);
  const auto rts = take<protocol::Rts>(payload);
  if (!rts || peer.assembly.active()) throw Violation{"a malformed RTS"};
  protocol::check_after_rts(payload, length);
  if (length >= protocol::least_spread) rails_.open(peer);
  const match::Envelope envelope = envelope_of(peer, header);
  if (auto* receive = static_cast<Receive*>(matching_.posted.take(envelope))) {
    receive->matched(envelope, length);
    protocols_.rendezvous.start(peer, *receive, *rts, payload);
  } else if (admit_unexpected(peer, envelope.context)) {
    matching_.unexpected.push(protocols_.receiver.hold_rts(peer, envelope, length, *rts, payload));
  } else {
    refuse(peer, *rts, envelope.context);
  }
}

// An RTS that is not found has been matched, and its sender will hear of that instead.
void Dispatcher::on_withdraw(Peer& peer, Bytes payload) {
  const auto token = take<protocol::Token>(payload);
  if (!token) throw Violation{"a malformed withdrawal"};
  UnexpectedMessage* message = matching_.withdrawals.find(peer, *token);
  if (message == nullptr) return;
  matching_.remove_unexpected(*message);
  protocols_.receiver.discard(*message);
  protocols_.outbox.notify(peer, protocol::header_of(Kind::withdrawn, 0, *token));
}

void Dispatcher::on_withdrawn(Peer& peer, const Header& header) {
  const bool refused = value_of(header) != 0;
  protocols_.sender.on_withdrawn(peer, header.first, refused);
  if (refused) protocols_.active.report({Errc::revoked, peer.rank, Context{header.second}});
}

void Dispatcher::refuse(Peer& peer, const protocol::Rts& rts, Context context) {
  if (rts.fault() != 0) return;  // That send is over.
  protocols_.outbox.notify(peer, protocol::header_of(Kind::withdrawn, 1, rts.token,
                                                     static_cast<std::uint64_t>(context)));
}

void Dispatcher::on_revoked(Context context) {
  admitted_freely_ = 0;
  unrevoked_.reset();
  for (match::Unexpected* next = matching_.unexpected.first(); next != nullptr;) {
    auto& message = static_cast<UnexpectedMessage&>(*next);
    next = matching_.unexpected.after(message);
    if (message.envelope.context != context) continue;
    matching_.remove_unexpected(message);
    if (message.rts) refuse(*message.peer, *message.rts, context);
    protocols_.receiver.drop(message);
  }
}

bool Dispatcher::admit_unexpected(Peer& peer, Context context) {
  protocols_.counters.add(Count::unexpected);
  if (matching_.unexpected.size() < admitted_freely_) [[likely]]
    return true;
  if (unrevoked_ != context && matching_.interruptions.is_revoked(context)) return false;
  unrevoked_ = context;
  if (matching_.unexpected.size() < settings_.max_unexpected) return true;
  cut_off(peer,
          fmt::format("it was cut off for sending while {} messages awaited a receive; receive "
                      "sooner or raise TAGWIRE_MAX_UNEXPECTED",
                      matching_.unexpected.size()));
  return false;
}

void Dispatcher::cut_off(Peer& peer, std::string reason) {
  peers_.fail(peer, Errc::overflow, std::move(reason));
  // The application may be waiting for someone else, and never see that status.
  warn(peers_.explain({Errc::overflow, peer.rank}));
}

void Dispatcher::on_violation(Peer& peer, const Violation& violation) {
  peers_.fail(peer, Errc::peer_failed,
              fmt::format("it broke the protocol with {}", violation.what));
}

void Dispatcher::landed(Link& link, std::uint32_t notice) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  try {
    protocols_.rendezvous.on_landed(peer, notice);
  } catch (const Violation& violation) {
    on_violation(peer, violation);
  }
}

void Dispatcher::declined(Link& link, std::string_view reason) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  link.disconnect();
  if (peer.failed() || failover_.on_lost(peer, link, reason)) return;
  if (peer.link != &link) return rails_.on_declined(peer, link, reason);
  peers_.replace_link(peer);
  // A limit such as TAGWIRE_RC_PEERS counts no fallback, and is worth no warning.
  if (peer.failed() || protocols_.counters[Count::fallbacks] == 0 ||
      std::exchange(warned_of_fallback_, true)) {
    return;
  }
  warn(fmt::format("warning: rank {} tries the next way to rank {}: {}", peers_.own_rank(),
                   peer.rank, reason));
}

void Dispatcher::lost(Link& link, std::string_view reason) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  if (&link == peer.link && failover_.divert(peer, reason)) return;
  link.disconnect();
  if (failover_.on_lost(peer, link, reason)) return;
  if (&link != peer.link && &link != peer.other_link) return rails_.on_lost(peer, reason);
  peers_.fail(peer, peer.leaving ? Errc::peer_closed : Errc::peer_failed, std::string{reason});
}

void Dispatcher::transferred(Transfer& transfer, bool copied) {
  if (transfer.of_region) return protocols_.requester.on_transferred(transfer, copied);
  protocols_.rendezvous.on_transferred(transfer, copied);
}

}  // namespace tagwire
