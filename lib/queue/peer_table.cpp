#include "lib/queue/peer_table.hpp"

#include <fmt/core.h>

#include <utility>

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
  if (rank < 0) return nullptr;
  const std::optional<Identity> identity = is_stranger(rank)
                                               ? config_.strangers->use(rank, config_.index)
                                               : Identity{config_.identity.key, rank};
  if (!identity) return nullptr;
  Peer& peer = add(rank, *identity);
  if (has_address(rank)) {
    connect_first_link(peer);
  } else {
    fail(peer, Errc::unreachable, fmt::format("it has no queue {}", config_.index));
  }
  return &peer;
}

void PeerTable::connect_first_link(Peer& peer) {
  try {
    attach(peer, peer.is_self ? router_.connect_to_self() : router_.connect(address_of(peer.rank)));
  } catch (const Error& error) {
    router_.service();  // It may have sent us something before it ended.
    if (peer.link != nullptr) return;
    const bool died = config_.has_died && config_.has_died(peer.rank);
    fail(peer, died ? Errc::peer_failed : Errc::unreachable, died ? has_died : error.what());
  }
}

void PeerTable::on_death(const Identity& identity) {
  if (!is_in_job(identity) && config_.strangers->find(identity) == any_source) return;
  Peer& peer = find_or_add(identity);
  fail(peer, peer.leaving ? Errc::peer_closed : Errc::peer_failed, has_died);
}

Rank PeerTable::connect(Bytes address) {
  const QueueAddress parsed = QueueAddress::parse(address);
  if (parsed.identity == config_.identity) return own_rank();
  if (known(config_.strangers->find(parsed.identity)) != nullptr) {
    return find_or_add(parsed.identity, true).rank;
  }
  Link& link = router_.connect(parsed);
  Peer& peer = find_or_add(parsed.identity, true);
  attach(peer, link);
  if (const auto stranger = strangers_.find(peer.rank); stranger != strangers_.end()) {
    append(stranger->second.given_address, address);
  }
  return peer.rank;
}

bool PeerTable::has_address(Rank rank) const {
  if (!is_stranger(rank) || !strangers_.at(rank).given_address.empty()) return true;
  const auto profile = config_.strangers->profile_of(rank);
  return profile && config_.index < std::ssize(profile->card.queues);
}

QueueAddress PeerTable::address_of(Rank rank) const {
  if (!is_stranger(rank)) return QueueAddress::parse(config_.directory(rank));
  if (!has_address(rank)) throw Error(Errc::unreachable, "it has given us no address");
  const Address& given = strangers_.at(rank).given_address;
  if (!given.empty()) return QueueAddress::parse(given);
  return QueueAddress::parse(config_.strangers->profile_of(rank)->card.queues.at(config_.index));
}

bool PeerTable::is_in_job(const Identity& identity) const {
  return identity.key == config_.identity.key && identity.rank >= 0 &&
         identity.rank < config_.job_size;
}

Rank PeerTable::find_rank(const Identity& identity) const {
  const Rank stranger = is_in_job(identity) ? any_source : config_.strangers->find(identity);
  const bool by_number = stranger == any_source && identity.key == config_.identity.key &&
                         std::in_range<Rank>(identity.rank);
  return by_number ? static_cast<Rank>(identity.rank) : stranger;
}

Rank PeerTable::home_rank(Rank rank) const {
  const auto profile = is_stranger(rank) ? config_.strangers->profile_of(rank) : nullptr;
  return profile ? static_cast<Rank>(profile->card.facts.identity.rank) : rank;
}

void PeerTable::index_up_to(std::size_t capacity) {
  auto* index = static_cast<Peer**>(std::calloc(capacity, sizeof(Peer*)));
  if (index == nullptr) throw std::bad_alloc{};
  for (auto& [rank, peer] : peers_) index[rank] = &peer;
  index_.reset(index);
  capacity_ = capacity;
}

protocol::Peer& PeerTable::find_or_add(const Identity& identity, bool kept) {
  const Rank rank = is_in_job(identity) ? static_cast<Rank>(identity.rank)
                                        : config_.strangers->use(identity, config_.index, kept);
  Peer* peer = known(rank);
  return peer != nullptr ? *peer : add(rank, identity);
}

protocol::Peer& PeerTable::add(Rank rank, const Identity& identity) {
  const bool in_job = !is_stranger(rank);
  if (!in_job) {
    if (std::cmp_greater_equal(rank, capacity_)) index_up_to(2 * static_cast<std::size_t>(rank));
    strangers_.emplace(rank, Stranger{identity});
    size_ = std::max(size_, rank + 1);
  }
  Peer& peer = peers_.try_emplace(rank, rank).first->second;
  index_[rank] = &peer;
  peer.is_self = rank == own_rank();
  protocols_.credits.open(peer, in_job ? config_.job_size : assumed_strangers);
  return peer;
}

void PeerTable::accept(const Identity& identity, Link& link) {
  attach(find_or_add(identity), link);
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
  if (sends_no_more_ && is_stranger(peer.rank)) {
    protocols_.outbox.notify(peer, protocol::header_of(protocol::Kind::sends_no_more));
  }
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
  protocols_.active.report({Errc::peer_closed, peer.rank});
  fail_receives(Errc::peer_closed, peer.rank,
                [&](const match::Selector& it) { return it.source == peer.rank; });
}

void PeerTable::announce_end_of_sends() {
  sends_no_more_ = true;
  for (const auto& [rank, stranger] : strangers_) {
    protocols_.outbox.notify(*known(rank), protocol::header_of(protocol::Kind::sends_no_more));
  }
}

void PeerTable::on_end_of_sends(const Peer& peer) {
  const auto stranger = strangers_.find(peer.rank);
  if (stranger != strangers_.end()) stranger->second.sends_no_more = true;
}

bool PeerTable::may_send_more(Rank stranger) {
  const Peer* peer = reach(stranger);
  return peer != nullptr && !peer->failed() && !peer->leaving &&
         !strangers_.at(stranger).sends_no_more;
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
  if (is_stranger(peer.rank)) {
    ended_.insert(peer.rank);
    forgotten_at_.reset();
    config_.strangers->note_end(peer.rank, config_.index, error == Errc::peer_failed);
  }
  fail_receives(error, peer.rank, [&](const match::Selector& it) {
    return it.source == peer.rank || (surprise && it.source == any_source &&
                                      matching_.wildcard_failures.ends_posted(it.context));
  });
}

// An unreceived message keeps its sender, which we may have yet to meet, or to meet again.
void PeerTable::forget_strangers(const std::function<void(Rank)>& before) {
  forgotten_at_ = config_.strangers->version();
  std::set<Rank> unwanted = ended_;
  std::erase_if(unwanted, [&](Rank rank) { return config_.strangers->is_wanted(rank); });
  match::UnexpectedQueue& unexpected = matching_.unexpected;
  for (auto* it = unexpected.first(); it != nullptr && !unwanted.empty();
       it = unexpected.after(*it)) {
    unwanted.erase(it->envelope.source);
  }
  for (const Rank rank : unwanted) {
    Peer& peer = *known(rank);
    if (!protocols_.requester.forget(peer)) continue;
    before(rank);
    if (!forget(peer)) forgotten_at_.reset();
  }
}

bool PeerTable::forget(Peer& peer) {
  const Rank rank = peer.rank;
  peer.link = peer.other_link = nullptr;
  peer.rails.clear();
  if (!router_.forget(strangers_.at(rank).identity)) return false;
  matching_.wildcard_failures.forget(rank);
  std::erase(unexplained_, rank);
  reasons_.erase(rank);
  ended_.erase(rank);
  strangers_.erase(rank);
  index_[rank] = nullptr;
  peers_.erase(rank);
  config_.strangers->stop_using(rank, config_.index);
  return true;
}

std::string PeerTable::explain(const Status& status) const {
  if (status.error == Errc::gpu) return gpu::explain(status);
  const Peer* peer = known(status.source);
  const std::string source = config_.strangers->designation_of(status.source);
  if (status.error == Errc::truncated) {
    return fmt::format("a message of {} bytes from rank {} does not fit the buffer of {}",
                       status.sent_length, source, status.length);
  }
  if (status.error == Errc::out_of_range && status.source != any_source) {
    return fmt::format("{} bytes at offset {} lie outside the region of rank {}, or it is gone",
                       status.length, static_cast<std::uint64_t>(status.tag), source);
  }
  if (status.error == Errc::bad_rank) {
    return fmt::format("there is no rank {}: the ranks are 0 to {}", status.source, size() - 1);
  }
  if (status.error == Errc::peer_closed) {
    return fmt::format("rank {} has finalized or closed its queue", source);
  }
  if (peer != nullptr && peer->failed() && peer->failure == status.error) {
    return fmt::format("rank {}: {}", source, reasons_.at(peer->rank));
  }
  // Another rank may have passed the failure on before we hear of it ourselves.
  if (status.error == Errc::peer_failed && status.source != any_source) {
    return fmt::format("rank {}: {}", source, describe(status.error));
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
