// Serves peers' requests on our regions. It matches nothing and runs none of the program's code.
#pragma once

#include <list>
#include <unordered_map>
#include <vector>

#include "lib/base/counters.hpp"
#include "lib/protocol/peer.hpp"
#include "lib/protocol/remote/region_table.hpp"

namespace tagwire::protocol {

class Responder {
 public:
  Responder(RegionTable& regions, Counters& counters) : regions_(regions), counters_(counters) {}

  /// `link` is the one that it came by. Throws Violation.
  void on_request(Peer& peer, Link& link, const Header& header, Bytes payload);
  void abandon(Peer& peer);

  /// Whether responses wait for room in a link.
  [[nodiscard]] bool backlogged() const { return !backlogs_.empty(); }
  /// Returns whether any went.
  bool flush_backlog();

  bool program_absent = false;

 private:
  struct Response {
    std::vector<std::byte> kept;  ///< The data, unless it is still in a region.
    std::optional<RegionId> region;
    Extent extent{};  ///< In the region, or what was refused.
    bool refused = false;
    std::size_t posted = 0;
  };
  using Backlog = std::list<Response>;

  /// Null, and counted, if the request is refused.
  detail::LocalRegion* admit(Peer& peer, const Header& header, const Access& access);
  void on_get(Peer& peer, const Header& header, const detail::LocalRegion& region);
  void on_accumulate(Peer& peer, const Header& header, const detail::LocalRegion& region,
                     Bytes payload);
  void on_flush(Peer& peer, RegionId id);
  void on_key_request(Peer& peer, Link& link, RegionId id);

  [[nodiscard]] Header header_for(bool last, bool refused, const Extent& extent) const;
  [[nodiscard]] bool try_respond(Peer& peer, Bytes data);
  void respond(Peer& peer, Bytes data);
  void refuse(Peer& peer, const Extent& extent);
  void defer(Peer& peer, Response response);
  /// Returns whether anything went.
  bool flush(Peer& peer, Backlog& backlog);

  RegionTable& regions_;
  Counters& counters_;
  std::unordered_map<Peer*, Backlog> backlogs_;
  std::set<Rank> refusing_;  ///< The peers whose last request was refused.
};

}  // namespace tagwire::protocol
