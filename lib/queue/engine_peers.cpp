// How peers come and go.
#include <fmt/core.h>

#include "lib/queue/engine.hpp"

namespace tagwire {
namespace {

/// Stands in for the job's size in the credit of a peer that belongs to another job, or to none.
constexpr Rank assumed_strangers = 32;
/// Other peers may never let the polls run dry.
constexpr int most_polls_for_last_words = 1 << 16;
constexpr const char* has_died = "it has died";

}  // namespace

protocol::Peer* Engine::reach(Rank rank) {
  if (Peer* peer = known(rank)) return peer;
  if (rank < 0 || rank >= config_.job_size) return nullptr;
  Peer& peer = add_peer(rank);
  try {
    attach(peer, peer.is_self ? router_.connect_to_self() : router_.connect(address_of(rank)));
  } catch (const Error& error) {
    service();  // It may have sent us something before it ended.
    if (peer.link != nullptr) return &peer;
    const bool died = config_.has_died && config_.has_died(rank);
    fail_peer(peer, died ? Errc::peer_failed : Errc::unreachable, died ? has_died : error.what());
  }
  return &peer;
}

void Engine::on_death(Rank rank) {
  service();
  for (int polls = 0; polls < most_polls_for_last_words && progress(); ++polls) continue;
  Peer& peer = peers_.at(rank) ? *peers_[rank] : add_peer(rank);
  fail_peer(peer, peer.leaving ? Errc::peer_closed : Errc::peer_failed, has_died);
}

Rank Engine::connect(Bytes address) {
  if (closing_) throw Error(Errc::closed, describe(Errc::closed));
  const QueueAddress parsed = QueueAddress::parse(address);
  if (parsed.identity == config_.identity) return rank();
  if (const auto found = strangers_.find(parsed.identity); found != strangers_.end()) {
    return found->second;
  }
  Link& link = router_.connect(parsed);
  accept(parsed.identity, link);
  const Rank rank = rank_of(parsed.identity);
  given_addresses_.try_emplace(rank, address.begin(), address.end());
  return rank;
}

QueueAddress Engine::address_of(Rank rank) const {
  const auto given = given_addresses_.find(rank);
  return QueueAddress::parse(given != given_addresses_.end() ? given->second
                                                             : config_.directory(rank));
}

Rank Engine::rank_of(const Identity& identity) {
  if (identity.key == config_.identity.key && identity.rank >= 0 &&
      identity.rank < config_.job_size) {
    return static_cast<Rank>(identity.rank);
  }
  const auto [entry, is_new] = strangers_.try_emplace(identity, size());
  if (is_new) peers_.emplace_back();
  return entry->second;
}

protocol::Peer& Engine::add_peer(Rank rank) {
  Peer& peer = *(peers_[rank] = std::make_unique<Peer>(rank));
  peer.is_self = rank == this->rank();
  credits_.open(peer, rank < config_.job_size ? config_.job_size : assumed_strangers);
  return peer;
}

void Engine::accept(const Identity& identity, Link& link) {
  const Rank rank = rank_of(identity);
  attach(peers_[rank] ? *peers_[rank] : add_peer(rank), link);
}

void Engine::attach(Peer& peer, Link& link) {
  link.owner = &peer;
  if (peer.failed()) return link.disconnect();
  if (peer.link == &link) return;
  // It is a rail, or the two sides chose differently. Each sends on the link that it had first.
  if (peer.link != nullptr) {
    if (peer.rails == protocol::Rails::failed) return link.disconnect();
    siding_for(peer, link);
    return;
  }
  peer.link = &link;
  if (config_.settings.explain && !peer.is_self) unexplained_.push_back(peer.rank);
  sender_.open(peer);
  if (said_goodbye_) sender_.say_goodbye(peer);
}

template <class Concerned>
void Engine::fail_receives(Errc error, Rank culprit, const Concerned& concerned) {
  posted_.for_each([&](match::Posted& posted) {
    if (!concerned(posted.selector)) return;
    posted_.remove(posted);
    operations_.fail(static_cast<protocol::Receive&>(posted), error, culprit);
  });
}

void Engine::on_goodbye(Peer& peer) {
  peer.leaving = true;
  all_well_ = false;
  sender_.on_goodbye(peer);
  fail_receives(Errc::peer_closed, peer.rank,
                [&](const match::Selector& it) { return it.source == peer.rank; });
}

// The link has taken no post, so all that is for the peer still waits, in order. Its transport
// refuses that peer from now on, so the router goes on to the next, as the peer's own does.
void Engine::declined(Link& link, std::string_view reason) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  link.disconnect();
  if (peer.failed()) return;
  if (peer.link != &link) {
    if (siding_for(peer, link).share > 0) return on_siding_lost(peer, reason);
    peer.sidings.remove_if([&](const protocol::Siding& it) { return it.link == &link; });
    return;
  }
  try {
    peer.link =
        peer.sidings.empty() ? &router_.connect(address_of(peer.rank)) : peer.sidings.front().link;
  } catch (const Error& error) {
    return fail_peer(peer, Errc::unreachable, error.what());
  }
  // Nothing waits in a siding: no offer has gone out to be granted, and none has come by `link`.
  if (!peer.sidings.empty()) peer.sidings.pop_front();
  peer.other_link = nullptr;
  peer.link->owner = &peer;
  if (config_.settings.explain) unexplained_.push_back(peer.rank);
  sender_.open(peer);
}

void Engine::lost(Link& link, std::string_view reason) {
  Peer& peer = *static_cast<Peer*>(link.owner);
  link.disconnect();
  if (&link != peer.link && &link != peer.other_link) return on_siding_lost(peer, reason);
  fail_peer(peer, peer.leaving ? Errc::peer_closed : Errc::peer_failed, std::string{reason});
}

void Engine::fail_peer(Peer& peer, Errc error, std::string reason) {
  if (peer.failed()) return;
  peer.failure = error;
  reasons_[peer.rank] = std::move(reason);
  all_well_ = false;
  // First the link, so that nothing writes to a buffer that has gone back to the user.
  peer.for_each_track([](protocol::Track& track) {
    if (track.link != nullptr) track.link->disconnect();
  });
  sender_.abandon(peer);
  receiver_.abandon(peer);
  fetcher_.abandon(peer);
  credits_.close(peer);
  outbox_.abandon(peer);
  const bool surprise = error == Errc::peer_failed || error == Errc::overflow;
  if (surprise) wildcard_failures_.add(peer.rank);
  fail_receives(error, peer.rank, [&](const match::Selector& it) {
    return it.source == peer.rank ||
           (surprise && it.source == any_source && wildcard_failures_.ends_posted(it.context));
  });
}

}  // namespace tagwire
