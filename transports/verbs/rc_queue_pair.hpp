// The sending half of a reliable connection: messages, reads and writes in one send queue.
#pragma once

#include "lib/transport/rma.hpp"
#include "transports/verbs/rc_resources.hpp"

namespace tagwire::verbs::rc {

/// What one side must know of the other's queue pair.
struct Terms {
  std::uint32_t number;
  std::uint32_t first_packet;
  std::uint32_t reads_served;
};

/// Only the owner calls it, except to make, join and discard it.
class QueuePair : public Link, public Hook<Copying> {
 public:
  /// Throws Error.
  explicit QueuePair(Resources& resources);

  [[nodiscard]] const Terms& terms() const { return terms_; }
  [[nodiscard]] bool is(const ibv_qp* qp) const { return qp == qp_.get(); }
  /// From now on the peer may send. Throws Error.
  void join(const PortAddress& port, const Terms& peer);
  /// The peer has joined too, so posts are accepted.
  void start() { running_ = !halted_; }
  /// Stops the device for good, and gives back all that its requests held.
  void halt();
  /// Frees a queue pair that was never started.
  void discard() { qp_.reset(); }

  bool send(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) final;
  void flush() final;
  std::optional<RegisteredBuffer> register_memory(Bytes buffer, RegisteredBuffer::To to) final;
  void deregister_memory(const RegisteredBuffer& registered) final;
  bool get(Transfer& transfer) final { return add(reads_, transfer); }
  bool write(Transfer& transfer) final { return add(writes_, transfer); }
  Put put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice) final;

  // These may call the Sink.

  /// The request with this wr_id has succeeded, and so have all before it.
  void on_completion(std::uint64_t id);
  /// Posts reads and writes that had to wait; returns whether anything happened.
  bool resume_copies();

  /// Makes sure that a completion is coming, which tells whether the peer is still there.
  void probe();
  [[nodiscard]] bool acknowledged() const {
    return halted_ || (completed_ >= messages_end_ && writes_.waiting.empty() && written_.empty());
  }

  /// The connection is broken. `reason` follows the peer's address.
  virtual void fail(std::string_view reason) = 0;

 private:
  static constexpr std::uint32_t most_depth = 64;

  /// What a request holds until it has completed.
  struct Held {
    std::byte* buffer = nullptr;
    MutableBytes room{};  ///< For what a read has brought into `buffer`.
    const registration::Region* region = nullptr;
    Transfer* transfer = nullptr;
    std::uint32_t confirms = 0;  ///< So many of `written_` end with it.
    bool is_read = false;
  };
  /// What is left to post of a read or a write.
  struct Copy {
    bool under_way = false;
    const registration::Region* region = nullptr;  ///< Null if it goes inline or through buffers.
    RmaSplitter pieces;
  };
  /// The transfers of one direction that are not yet all posted.
  struct Transfers {
    const ibv_wr_opcode opcode;
    List<Transfer, Transfer> waiting{};
    Copy first{};
  };

  [[nodiscard]] bool has_room() const;
  [[nodiscard]] bool has_room_to_copy(ibv_wr_opcode opcode) const;
  ibv_send_wr& chain(ibv_wr_opcode opcode);
  Held& held_by(const ibv_send_wr& request) { return held_[request.wr_id % most_depth]; }
  std::byte* take_buffer(const ibv_send_wr& request);
  void give_back(const Held& held);
  /// These are false if the local memory cannot be registered.
  bool begin(Copy& copy, Bytes local, const RemoteBuffer& remote, registration::Access access);
  bool begin(Transfers& transfers, const Transfer& transfer);
  bool add(Transfers& transfers, Transfer& transfer);
  ibv_send_wr& chain_piece(Copy& copy, ibv_wr_opcode opcode);
  void chain_transfers(Transfers& transfers);
  void confirm_writes();
  void post_copies();

  Resources& resources_;
  Owned<ibv_qp, ibv_destroy_qp> qp_;
  Terms terms_{};
  std::uint32_t depth_;
  std::size_t inline_room_ = 0;
  bool running_ = false;
  bool halted_ = false;

  // Requests are numbered from zero, and each of these is one past the last of its kind.
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t signalled_ = 0;
  std::uint64_t messages_end_ = 0;
  bool signal_owed_ = false;
  std::size_t buffers_held_ = 0;
  std::array<Held, most_depth> held_{};

  Transfers reads_{IBV_WR_RDMA_READ};
  std::uint32_t most_reads_ = 0;
  std::uint32_t reads_posted_ = 0;
  Transfers writes_{IBV_WR_RDMA_WRITE};
  List<Transfer, Transfer> written_;  ///< Posted, and not known to be in the peer's memory.
  std::uint32_t unconfirmed_ = 0;     ///< No read has been posted for so many, at the back.
  List<Transfer, Transfer> refused_;  ///< The Sink has yet to hear of these.
  Copy put_;
  std::uint32_t notice_ = 0;
};

}  // namespace tagwire::verbs::rc
