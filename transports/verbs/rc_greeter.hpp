// The small UD queue pair through which connections are made and ended. Greetings may be lost.
#pragma once

#include "transports/verbs/rc_queue_pair.hpp"

namespace tagwire::verbs::rc {

/// Where a greeter listens. Packed, it is the transport's address.
struct Door {
  /// Throws Error.
  static Door unpack(Bytes bytes);
  void pack(std::vector<std::byte>& bytes) const;

  std::uint32_t number;
  /// Random, and the Q_Key, so the device drops what is for an earlier queue.
  std::uint32_t epoch;
  PortAddress port;
};

/// On the wire the sender's Door follows.
struct Greeting {
  enum class Type : std::uint32_t {
    request = 1,  ///< Here is my queue pair.
    reply,        ///< Here is mine, and you may send.
    confirm,      ///< You may send too.
    decline,      ///< I have no room for you.
    close,        ///< My queue pair is gone.
    closed,       ///< I have heard that.
  };

  std::uint64_t key;  ///< Of the receiver's job.
  Identity from;
  Type type;
  Terms terms;
};

class Greeter {
 public:
  struct Arrival {
    Greeting greeting;
    Door door;
  };

  /// Throws Error.
  explicit Greeter(Station& station);

  [[nodiscard]] const Door& door() const { return door_; }
  /// Throws Error if `to` is out of reach.
  void send(const Door& to, const Greeting& greeting);
  /// The next well-formed greeting for our job.
  std::optional<Arrival> receive();
  /// The next completion makes the station's channel readable.
  void arm() { ibv_req_notify_cq(cq_.get(), 0); }

 private:
  void post_receive(std::uint64_t index);
  std::optional<Arrival> parse(Bytes bytes);

  Station& station_;
  std::uint32_t depth_;
  Buffers buffers_;  ///< For receiving, then as many for sending.
  Owned<ibv_cq, ibv_destroy_cq> cq_;
  Owned<ibv_qp, ibv_destroy_qp> qp_;
  Door door_{};
  std::uint64_t sent_ = 0;
  std::uint64_t completed_ = 0;
};

}  // namespace tagwire::verbs::rc
