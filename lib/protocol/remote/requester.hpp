// Operations on peers' regions that are not mapped: by cross-memory calls, by RDMA, or as requests
// to the peer's Responder.
#pragma once

#include <unordered_map>

#include "lib/base/counters.hpp"
#include "lib/base/pool.hpp"
#include "lib/protocol/remote/target.hpp"

namespace tagwire::protocol {

class Requester {
 public:
  Requester(Operations& operations, Counters& counters, bool gpu_ipc)
      : operations_(operations), counters_(counters), gpu_ipc_(gpu_ipc) {}
  Requester(const Requester&) = delete;
  Requester& operator=(const Requester&) = delete;
  ~Requester();

  detail::Target& open(Peer& peer, const RegionDescriptor& region, RegionTable& own_regions);
  /// It goes once its operations have finished.
  void close(detail::Target& target);

  /// The access is within the region as far as its size tells, and is not empty.
  void start(detail::Target& target, const RegionAccess& access);
  /// The same for buffers that may be on a GPU. Needs a driver.
  void start_anywhere(detail::Target& target, RegionAccess access);
  /// Whether a flush would have nothing to wait for or to report.
  [[nodiscard]] static bool is_flushed(const detail::Target& target, bool remotely) {
    return target.unfinished.empty() && !(remotely && target.dirty) && target.refusal.ok();
  }
  /// See RemoteRegion::iflush().
  Operation& flush(detail::Target& target, bool remotely);

  /// Throws Violation.
  void on_response(Peer& peer, const Header& header, Bytes payload);
  void on_transferred(Transfer& transfer, bool copied);
  void abandon(Peer& peer);
  /// Frees what is kept for an abandoned peer. False while one of its regions is open.
  [[nodiscard]] bool forget(const Peer& peer);

  /// Whether requests wait for room or for a link's flush.
  [[nodiscard]] bool backlogged() const { return !backlogged_.empty(); }
  /// Returns whether any went.
  bool flush_backlog();
  [[nodiscard]] bool idle() const { return unfinished_ == 0 && !backlogged(); }

  void trim() { pool_.trim(); }

 private:
  /// Whether it is to go by RDMA, as far as is known.
  static bool needs_key(const detail::Target& target, const RegionAccess& access);
  /// Whether the link would take its buffer even on a GPU.
  static bool may_register(const detail::Target& target, const RegionAccess& access);

  /// Each of these returns false if the access has to go another way.
  bool finish_now(detail::Target& target, const RegionAccess& access);
  bool copy_now(detail::Target& target, const RegionAccess& access);
  bool send_now(detail::Target& target, const RegionAccess& access);
  bool start_transfer(RemoteOperation& operation);
  bool copy_by_ipc(const RemoteOperation& operation);

  RemoteOperation& add(detail::Target& target, const RegionAccess& access);
  /// Asks for the region's key, if nothing has yet.
  void start_with_key(RemoteOperation& operation);
  /// For a put or a get that may be later than a flush that covers it.
  void start_late(RemoteOperation& operation, bool may_transfer);
  /// The same for a buffer on a GPU, whose mirror is loaded only if that fails.
  void start_directly(RemoteOperation& operation, bool may_transfer);
  void enqueue(RemoteOperation& operation);
  /// Posts what waits, and flushes the link. Returns whether anything went.
  bool post(Channel& channel);
  /// Posts an operation's next request. False if that has to wait.
  bool post_next(Channel& channel, RemoteOperation& operation);
  static void take_result(RemoteOperation& operation, Bytes part, bool last);
  void on_key(detail::Target& target, Bytes key);
  /// Keeps a failure for the next flush, and returns whether there was none.
  bool note(detail::Target& target, const Status& status);
  void finish(RemoteOperation& operation);
  void discard(RemoteOperation& operation);
  /// Completes the flushes that have nothing before them. It may delete the target.
  void settle(detail::Target& target);

  Operations& operations_;
  Counters& counters_;
  bool gpu_ipc_;
  List<Channel, Backlogged> backlogged_;
  std::unordered_map<Rank, Channel> channels_;
  Pool<RemoteOperation> pool_;
  std::size_t unfinished_ = 0;
};

}  // namespace tagwire::protocol
