// Serves peers' requests on our regions. It matches nothing and runs none of the program's code.
#pragma once

#include <list>
#include <unordered_map>
#include <vector>

#include "lib/base/counters.hpp"
#include "lib/protocol/peer.hpp"
#include "lib/protocol/remote/target.hpp"

namespace tagwire::protocol {

class Responder {
 public:
  Responder(RegionTable& regions, Counters& counters, bool gpu_ipc)
      : regions_(regions), counters_(counters), gpu_ipc_(gpu_ipc) {}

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
    /// The data passes through `kept` a part at a time, and `extent` is what has yet to.
    bool staged = false;
    std::size_t posted = 0;
  };
  using Backlog = std::list<Response>;

  /// Null, and counted, if the request is refused.
  detail::LocalRegion* admit(Peer& peer, const Header& header, const Access& access);
  /// Refuses a request and the rest of its operation. With no fault, that is out of range.
  void reject(Peer& peer, const Header& header, detail::LocalRegion* region, gpu::Fault fault);
  void on_get(Peer& peer, const Header& header, const detail::LocalRegion& region);
  void on_accumulate(Peer& peer, const Header& header, detail::LocalRegion& region, Bytes payload);
  void on_flush(Peer& peer, RegionId id);
  void on_key_request(Peer& peer, Link& link, RegionId id);

  [[nodiscard]] Header header_for(bool last, bool refused, const Extent& extent) const;
  [[nodiscard]] bool try_respond(Peer& peer, Bytes data);
  void respond(Peer& peer, Bytes data);
  void refuse(Peer& peer, const Extent& extent);
  void defer(Peer& peer, Response response);
  /// What `posted` counts in. The response may turn out to be refused.
  Bytes data_of(Response& response);
  /// Returns whether anything went.
  bool flush(Peer& peer, Backlog& backlog);

  RegionTable& regions_;
  Counters& counters_;
  bool gpu_ipc_;
  std::unordered_map<Peer*, Backlog> backlogs_;
  std::map<Rank, gpu::Fault> refusing_;  ///< The peers whose last request was refused.
};

}  // namespace tagwire::protocol
