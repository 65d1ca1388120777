// The small UD queue pair through which connections are made and ended. Its messages may be lost.
#pragma once

#include "transports/verbs/rc_queue_pair.hpp"

namespace tagwire::verbs::rc {

/// Where a CmQueuePair listens. Packed, it is the transport's address.
struct CmAddress {
  /// Throws Error.
  static CmAddress unpack(Bytes bytes);
  void pack(std::vector<std::byte>& bytes) const;

  std::uint32_t number;
  /// Random, and the Q_Key, so the device drops what is for an earlier queue.
  std::uint32_t epoch;
  PortAddress port;
};

/// On the wire the sender's CmAddress follows.
struct CmMessage {
  enum class Type : std::uint32_t {
    request = 1,  ///< Here is my queue pair.
    reply,        ///< Here is mine, and you may send.
    confirm,      ///< You may send too.
    decline,      ///< I have no room for you.
    close,        ///< My queue pair is gone.
    closed,       ///< I have heard that.
    busy,         ///< I am here, and resume at my program's next call.
  };

  std::uint64_t key;  ///< Of the receiver's job.
  Identity from;
  Type type;
  Terms terms;
};

class CmQueuePair {
 public:
  struct Arrival {
    CmMessage message;
    CmAddress cm_address;
  };

  /// Throws Error.
  explicit CmQueuePair(Resources& resources);

  [[nodiscard]] const CmAddress& cm_address() const { return cm_address_; }
  /// Throws Error if `to` is out of reach.
  void send(const CmAddress& to, const CmMessage& message);
  /// The next well-formed CM message for our job.
  std::optional<Arrival> receive();
  /// The next completion makes the shared completion channel readable.
  void arm() { ibv_req_notify_cq(cq_.get(), 0); }
  /// A send while the link is down may stop the queue pair. It keeps its address.
  void restart_if_broken();
  void mark_broken() { broken_ = true; }

 private:
  void post_receive(std::uint64_t index);
  std::optional<Arrival> parse(Bytes bytes);

  Resources& resources_;
  std::uint32_t depth_;
  Buffers buffers_;  ///< For receiving, then as many for sending.
  Owned<ibv_cq, ibv_destroy_cq> cq_;
  Owned<ibv_qp, ibv_destroy_qp> qp_;
  CmAddress cm_address_{};
  std::uint64_t sent_ = 0;
  std::uint64_t completed_ = 0;
  bool broken_ = false;
};

}  // namespace tagwire::verbs::rc
