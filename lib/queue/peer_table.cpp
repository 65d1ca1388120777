#include "lib/queue/peer_table.hpp"

#include <fmt/core.h>

#include "lib/queue/route_log.hpp"
#include "lib/transport/gpu/payload.hpp"

namespace tagwire {
namespace {

/// Stands in for the job's size in the credit of a peer that belongs to another job, or to none.
constexpr Rank assumed_strangers = 32;
constexpr const char* has_died = "it has died";

}  // namespace

protocol::Peer* PeerTable::reach(Rank rank) {
  if (Peer* peer = known(rank)) return peer;
  if (rank < 0 || rank >= config_.job_size) return nullptr;
  Peer& peer = find_or_add(rank);
  try {
    attach(peer, peer.is_self ? router_.connect_to_self() : router_.connect(address_of(rank)));
  } catch (const Error& error) {
    router_.service();  // It may have sent us something before it ended.
    if (peer.link != nullptr) return &peer;
    const bool died = config_.has_died && config_.has_died(rank);
    fail(peer, died ? Errc::peer_failed : Errc::unreachable, died ? has_died : error.what());
  }
  return &peer;
}

void PeerTable::on_death(Rank rank) {
  Peer& peer = find_or_add(rank);
  fail(peer, peer.leaving ? Errc::peer_closed : Errc::peer_failed, has_died);
}

Rank PeerTable::connect(Bytes address) {
  const QueueAddress parsed = QueueAddress::parse(address);
  if (parsed.identity == config_.identity) return own_rank();
  if (const auto found = strangers_.find(parsed.identity); found != strangers_.end()) {
    return found->second;
  }
  Link& link = router_.connect(parsed);
  accept(parsed.identity, link);
  const Rank rank = rank_of(parsed.identity);
  given_addresses_.try_emplace(rank, address.begin(), address.end());
  return rank;
}

QueueAddress PeerTable::address_of(Rank rank) const {
  const auto given = given_addresses_.find(rank);
  return QueueAddress::parse(given != given_addresses_.end() ? given->second
                                                             : config_.directory(rank));
}

Rank PeerTable::find_rank(const Identity& identity) const {
  if (identity.key == config_.identity.key && identity.rank >= 0 &&
      identity.rank < config_.job_size) {
    return static_cast<Rank>(identity.rank);
  }
  const auto found = strangers_.find(identity);
  return found != strangers_.end() ? found->second : any_source;
}

Rank PeerTable::rank_of(const Identity& identity) {
  if (const Rank known = find_rank(identity); known != any_source) return known;
  if (static_cast<std::size_t>(size_) == capacity_) index_up_to(2 * capacity_);
  strangers_.emplace(identity, size_);
  return size_++;
}

void PeerTable::index_up_to(std::size_t capacity) {
  auto* index = static_cast<Peer**>(std::calloc(capacity, sizeof(Peer*)));
  if (index == nullptr) throw std::bad_alloc{};
  for (auto& [rank, peer] : peers_) index[rank] = &peer;
  index_.reset(index);
  capacity_ = capacity;
}

protocol::Peer& PeerTable::find_or_add(Rank rank) {
  if (Peer* peer = known(rank)) return *peer;
  if (rank < 0 || rank >= size_) throw Error(Errc::bad_rank, describe(Errc::bad_rank));
  Peer& peer = peers_.try_emplace(rank, rank).first->second;
  index_[rank] = &peer;
  peer.is_self = rank == own_rank();
  protocols_.credits.open(peer, rank < config_.job_size ? config_.job_size : assumed_strangers);
  return peer;
}

void PeerTable::accept(const Identity& identity, Link& link) {
  attach(find_or_add(rank_of(identity)), link);
}

void PeerTable::attach(Peer& peer, Link& link) {
  link.owner = &peer;
  if (peer.failed()) return link.disconnect();
  if (peer.link == &link) return;
  // It is a rail, or the two sides chose differently. Each sends on the link that it had first.
  if (peer.link != nullptr) {
    if (peer.rail_state == protocol::RailState::failed) return link.disconnect();
    peer.rail_for(link);
    return;
  }
  peer.link = &link;
  if (config_.settings.explain && !peer.is_self) unexplained_.push_back(peer.rank);
  protocols_.sender.open(peer);
  if (said_goodbye_) protocols_.sender.say_goodbye(peer);
}

template <class Concerned>
void PeerTable::fail_receives(Errc error, Rank culprit, const Concerned& concerned) {
  matching_.posted.for_each([&](match::Posted& posted) {
    if (!concerned(posted.selector)) return;
    matching_.posted.remove(posted);
    protocols_.operations.fail(static_cast<protocol::Receive&>(posted), error, culprit);
  });
}

void PeerTable::say_goodbye() {
  if (std::exchange(said_goodbye_, true)) return;
  for_each([&](Peer& peer) {
    if (!peer.failed()) protocols_.sender.say_goodbye(peer);
  });
}

void PeerTable::on_goodbye(Peer& peer) {
  peer.leaving = true;
  protocols_.credits.close(peer);
  protocols_.sender.on_goodbye(peer);
  fail_receives(Errc::peer_closed, peer.rank,
                [&](const match::Selector& it) { return it.source == peer.rank; });
}

// The link has taken no post, so all that is for the peer still waits, in order. Its transport
// refuses that peer from now on, so the router goes on to the next, as the peer's own does.
void PeerTable::replace_link(Peer& peer) {
  try {
    peer.link =
        peer.rails.empty() ? &router_.connect(address_of(peer.rank)) : peer.rails.front().link;
  } catch (const Error& error) {
    return fail(peer, Errc::unreachable, error.what());
  }
  // Nothing waits in a rail: no RTS has gone out to be answered, and none has come by `link`.
  if (!peer.rails.empty()) peer.rails.pop_front();
  peer.other_link = nullptr;
  peer.link->owner = &peer;
  if (config_.settings.explain) unexplained_.push_back(peer.rank);
  protocols_.sender.open(peer);
}

void PeerTable::fail(Peer& peer, Errc error, std::string reason) {
  if (peer.failed()) return;
  peer.failure = error;
  reasons_[peer.rank] = std::move(reason);
  // First the link, so that nothing writes to a buffer that has gone back to the user.
  peer.for_each_path([](protocol::Path& path) {
    if (path.link != nullptr) path.link->disconnect();
  });
  protocols_.abandon(peer);
  const bool surprise = error == Errc::peer_failed || error == Errc::overflow;
  if (surprise) matching_.wildcard_failures.add(peer.rank);
  fail_receives(error, peer.rank, [&](const match::Selector& it) {
    return it.source == peer.rank || (surprise && it.source == any_source &&
                                      matching_.wildcard_failures.ends_posted(it.context));
  });
}

std::string PeerTable::explain(const Status& status) const {
  if (status.error == Errc::gpu) return gpu::explain(status);
  const Peer* peer = known(status.source);
  if (status.error == Errc::truncated) {
    return fmt::format("a message of {} bytes from rank {} does not fit the buffer of {}",
                       status.sent_length, status.source, status.length);
  }
  if (status.error == Errc::out_of_range && status.source != any_source) {
    return fmt::format("{} bytes at offset {} lie outside the region of rank {}, or it is gone",
                       status.length, static_cast<std::uint64_t>(status.tag), status.source);
  }
  if (status.error == Errc::bad_rank) {
    return fmt::format("there is no rank {}: the ranks are 0 to {}", status.source, size() - 1);
  }
  if (status.error == Errc::peer_closed) {
    return fmt::format("rank {} has finalized or closed its queue", status.source);
  }
  if (peer != nullptr && peer->failed() && peer->failure == status.error) {
    return fmt::format("rank {}: {}", peer->rank, reasons_.at(peer->rank));
  }
  // Another rank may have passed the failure on before we hear of it ourselves.
  if (status.error == Errc::peer_failed && status.source != any_source) {
    return fmt::format("rank {}: {}", status.source, describe(status.error));
  }
  return describe(status.error);
}

// The router names a link only by connecting, which is best not done while a transport accepts it.
void PeerTable::log_new_routes() {
  for (const Rank number : std::exchange(unexplained_, {})) {
    Peer& peer = *known(number);
    if (peer.failed()) continue;
    RoutedLink way{peer.link, 0, "a link of that rank's choice", {}, {}};
    try {
      if (has_address(number)) {
        const RoutedLink ours = router_.rails(address_of(number), 1).front();
        attach(peer, *ours.link);
        if (ours.link == peer.link) way = ours;
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has reached us all the same.
    }
    log_route(own_rank(), peer, {&way, 1}, config_.settings);
  }
}

}  // namespace tagwire
