#include "lib/queue/pairing.hpp"

#include <algorithm>
#include <tuple>

namespace tagwire {
namespace {

using Routes = std::vector<QueueAddress::Route>;

/// Transports are scored by the time for a message of this size, which weighs both of their merits.
constexpr double typical_message = 4096;

double seconds_between(const QueueAddress::Route& one, const QueueAddress::Route& other) {
  const std::chrono::duration<double> latency = (one.merit.latency + other.merit.latency) / 2;
  return latency.count() + typical_message / std::max(bandwidth_between(one, other), 1.0);
}

bool share_a_network(const Merit& one, const Merit& other) {
  return std::ranges::find_first_of(one.networks, other.networks) != one.networks.end();
}

/// Like names come before near devices, since where each rail has its own switch only they meet.
std::vector<Pairing> all_pairs(const std::string& transport, const Routes& ours,
                               const Routes& theirs) {
  std::vector<Pairing> pairs;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    for (std::size_t j = 0; j < theirs.size(); ++j) {
      if (ours[i].transport != transport || theirs[j].transport != transport) continue;
      pairs.push_back({i, j, false, share_a_network(ours[i].merit, theirs[j].merit)});
    }
  }
  std::ranges::sort(pairs, {}, [&](const Pairing& it) {
    const auto& our = ours[it.ours];
    const auto& their = theirs[it.theirs];
    return std::tuple{!it.same_network, int{our.spare} + int{their.spare},
                      our.device != their.device, it.ours + it.theirs, it.ours};
  });
  return pairs;
}

/// A transport has one connection to a peer, so each device gets one partner. A device that is
/// left without may still be the only one in reach, so its pairs follow.
std::vector<Pairing> match(const std::vector<Pairing>& pairs, const Routes& ours,
                           const Routes& theirs) {
  std::vector<bool> ours_taken(ours.size());
  std::vector<bool> theirs_taken(theirs.size());
  std::vector<Pairing> matched;
  for (Pairing pair : pairs) {
    if (ours_taken[pair.ours] || theirs_taken[pair.theirs]) continue;
    ours_taken[pair.ours] = theirs_taken[pair.theirs] = true;
    pair.independent = !ours[pair.ours].spare && !theirs[pair.theirs].spare;
    matched.push_back(pair);
  }
  for (const Pairing& pair : pairs) {
    if (!ours_taken[pair.ours] || !theirs_taken[pair.theirs]) matched.push_back(pair);
  }
  return matched;
}

/// Ties go by the order of the `leader`.
std::vector<Pairing> led_by(const QueueAddress& leader, const QueueAddress& follower) {
  std::vector<std::vector<Pairing>> transports;
  for (const QueueAddress::Route& route : leader.routes) {
    if (&*std::ranges::find(leader.routes, route.transport, &QueueAddress::Route::transport) !=
        &route) {
      continue;
    }
    const auto pairs = all_pairs(route.transport, leader.routes, follower.routes);
    if (!pairs.empty()) transports.push_back(match(pairs, leader.routes, follower.routes));
  }
  if (!leader.ordered) {
    std::ranges::stable_sort(transports, {}, [&](const std::vector<Pairing>& it) {
      return seconds_between(leader.routes[it.front().ours], follower.routes[it.front().theirs]);
    });
  }
  std::vector<Pairing> all;
  for (const auto& pairs : transports) all.insert(all.end(), pairs.begin(), pairs.end());
  return all;
}

}  // namespace

double bandwidth_between(const QueueAddress::Route& one, const QueueAddress::Route& other) {
  return std::min(one.merit.bandwidth, other.merit.bandwidth);
}

std::vector<Pairing> pairings(const QueueAddress& ours, const QueueAddress& theirs) {
  const bool we_lead =
      ours.ordered != theirs.ordered ? ours.ordered : ours.identity < theirs.identity;
  if (we_lead) return led_by(ours, theirs);
  std::vector<Pairing> mirrored = led_by(theirs, ours);
  for (Pairing& pair : mirrored) std::swap(pair.ours, pair.theirs);
  return mirrored;
}

}  // namespace tagwire
