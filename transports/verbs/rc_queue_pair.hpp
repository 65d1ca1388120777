// The traffic of a reliable connection: messages, reads and writes in one send queue, and arrivals.
#pragma once

#include <array>

#include "lib/transport/rma.hpp"
#include "transports/verbs/rc_credits.hpp"
#include "transports/verbs/rc_resources.hpp"

namespace tagwire::verbs::rc {

/// What one side must know of the other's queue pair.
struct Terms {
  std::uint32_t number;
  std::uint32_t first_packet;
  std::uint16_t reads_served;
  std::uint16_t window;      ///< So many receives are posted for the other side.
  std::uint32_t generation;  ///< Rises with each queue pair that takes the place of another.
  std::uint32_t received;    ///< What Credits had counted when this one was made.
};

/// Only the owner calls it, except to make, join and discard it.
class QueuePair : public Link, public Hook<Copying> {
 public:
  static constexpr std::size_t longest_burst = 16;

  /// Needs a Lock. Throws Error.
  explicit QueuePair(Resources& resources);

  [[nodiscard]] const Terms& terms() const { return terms_; }
  [[nodiscard]] bool is(const ibv_qp* qp) const { return qp == qp_.get(); }
  /// From now on the peer may send. Throws Error.
  void join(const PortAddress& port, const Terms& peer);
  /// The peer has joined too, so posts are accepted.
  void start() { running_ = started_ = !halted_; }
  /// Stops the device, and keeps all that has not completed. Messages are refused until replay().
  void suspend();
  /// Replaces a suspended queue pair, whose completions have been taken. Throws Error.
  void renew(std::uint32_t generation);
  /// In place of start() for a renewed one: posts again what the peer lacks. Throws Error.
  void replay(const Terms& peer);
  /// Stops the device for good, and gives back all that its requests held.
  void halt(bool keep_remains = false);
  /// Frees a halted queue pair whose completions have been taken, and leaves its receives to the
  /// next. Needs a Lock.
  void discard();

  bool inject(const Header& header, Bytes payload) final;
  bool send(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) final;
  void flush() final;
  std::optional<RegisteredBuffer> register_memory(Bytes buffer, RegisteredBuffer::To to) final;
  void deregister_memory(const RegisteredBuffer& registered) final;
  bool get(Transfer& transfer) final { return add(reads_, transfer); }
  bool write(Transfer& transfer) final { return add(writes_, transfer); }
  Put put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice) final;
  std::optional<Remains> take_remains() final;

  // These may call the Sink.

  /// The request with this wr_id has succeeded, and so have all before it.
  void on_completion(std::uint64_t id);
  /// Takes a receive that has succeeded. False as Sink::deliver().
  bool on_receive(const ibv_wc& completion);
  /// Of at most `longest_burst` completions, takes those at the front that are this one's messages
  /// and suit Sink::deliver_burst(). Returns their number.
  std::size_t on_burst(std::span<const ibv_wc> completions);
  /// Posts credit, reads and writes that had to wait; returns whether anything happened.
  bool resume_copies();

  /// Makes sure that a completion is coming, which tells whether the peer is still there.
  void probe();
  [[nodiscard]] bool acknowledged() const {
    return halted_ || (completed_ >= messages_end_ && writes_.waiting.empty() && written_.empty());
  }

  /// The connection is broken. `reason` follows the peer's address.
  virtual void fail(std::string_view reason) = 0;

 private:
  static constexpr std::uint32_t most_inline = 256;
  static constexpr std::uint32_t longest_chain = 32;

  /// What a request holds until it has completed.
  struct Held {
    std::byte* buffer = nullptr;
    MutableBytes room{};  ///< For what a read has brought into `buffer`.
    const registration::Region* region = nullptr;
    Transfer* transfer = nullptr;
    std::uint32_t confirms = 0;  ///< So many of `written_` end with it.
    bool is_read = false;
  };
  /// A place in the send queue, kept as it was posted until it completes. It is chained to the
  /// next.
  struct Request {
    /// What it takes a receive of the peer's for.
    enum class Use : std::uint8_t { none, credit, message, notice };

    /// irdma takes a write's first piece whatever their number, unless the list is null.
    void write_nothing() {
      work.opcode = IBV_WR_RDMA_WRITE;
      work.sg_list = nullptr;
      work.num_sge = 0;
      work.send_flags &= IBV_SEND_SIGNALED;
      work.wr.rdma = {};
    }
    /// Returns where its `size` bytes go.
    std::byte* make_inline(std::size_t size) {
      work.send_flags = IBV_SEND_INLINE;
      piece.addr = reinterpret_cast<std::uintptr_t>(inlined.data());
      piece.length = static_cast<std::uint32_t>(size);
      return inlined.data();
    }
    [[nodiscard]] bool is_counted() const { return use >= Use::message; }

    ibv_send_wr work;
    ibv_sge piece;
    Use use;
    bool holds;  ///< Otherwise `held` is empty.
    std::array<std::byte, most_inline> inlined;
    Held held;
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

  void create();
  /// Hands the spent receives of a suspended queue pair back. Returns an error number, or zero.
  [[nodiscard]] int return_spent();
  [[nodiscard]] Remains remains();

  /// The last request is kept for a credit message.
  [[nodiscard]] bool has_room() const { return running_ && posted_ - completed_ + 1 < depth_; }
  [[nodiscard]] bool has_room_to_copy(ibv_wr_opcode opcode) const;
  /// A connection may hold one shared buffer for every `share` that are left.
  [[nodiscard]] bool has_buffer(std::size_t share) const;
  bool has_credit();
  Request& request_at(std::uint64_t id) { return requests_[id & ring_mask_]; }
  Request& next_request(ibv_wr_opcode opcode, Request::Use use);
  Request& next_message();
  /// Flushes another's chain, or ours if it is full.
  void prepare_chain();
  Request& chain(ibv_wr_opcode opcode, Request::Use use = Request::Use::none);
  /// Returns where its `size` bytes go, or null if it has to wait.
  std::byte* chain_message(std::size_t size);
  [[gnu::noinline]] bool inject_in_chain(const Header& header, Bytes payload);
  /// Takes the ends of all that is not yet flushed.
  void post(ibv_send_wr& first, ibv_send_wr& last);
  Held& hold(Request& request);
  std::byte* take_buffer(Request& request, std::size_t size);
  Held give_back(Request& request);

  void spend(Receive& receive) { receive.request.next = std::exchange(spent_, &receive.request); }
  /// Posts the spent receives again.
  void repost();
  /// Reposts and sends credit, if either is due.
  void replenish();
  /// Sends a credit message if one is owed, or leaves it to resume_copies().
  void send_credit();
  [[gnu::cold]] void cannot_post(const char* what, int error);

  /// These are false if the local memory cannot be registered.
  bool begin(Copy& copy, Bytes local, const RemoteBuffer& remote, registration::Access access);
  bool begin(Transfers& transfers, const Transfer& transfer);
  bool add(Transfers& transfers, Transfer& transfer);
  Request& chain_piece(Copy& copy, ibv_wr_opcode opcode);
  void chain_transfers(Transfers& transfers);
  void confirm_writes();
  void post_copies();

  Resources& resources_;
  Allotment& allotment_;
  Owned<ibv_qp, ibv_destroy_qp> qp_;
  /// The one before, since it may yet flush a receive that it took from the shared queue.
  Owned<ibv_qp, ibv_destroy_qp> former_;
  Terms terms_{};
  std::uint32_t depth_;
  std::size_t inline_room_ = 0;
  bool started_ = false;    ///< And not halted.
  bool running_ = false;    ///< Requests may be posted.
  bool suspended_ = false;  ///< Or halted.
  bool halted_ = false;

  // Requests are numbered from zero, and each of these is one past the last of its kind.
  std::uint64_t posted_ = 0;
  std::uint64_t flushed_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t signalled_ = 0;
  std::uint64_t messages_end_ = 0;
  bool signal_owed_ = false;
  std::vector<Request> requests_;  ///< A ring, whose size is a power of two.
  std::size_t ring_mask_;
  std::uint32_t holders_ = 0;     ///< Requests that hold something.
  std::size_t buffers_held_ = 0;  ///< Of the shared ones.
  bool own_buffer_held_ = false;

  Credits credits_;
  std::uint64_t waited_at_ = 0;   ///< How many had been sent when credit last ran out.
  ibv_recv_wr* spent_ = nullptr;  ///< The receives to post again.

  Transfers reads_{IBV_WR_RDMA_READ};
  std::uint32_t most_reads_ = 0;
  std::uint32_t reads_posted_ = 0;
  Transfers writes_{IBV_WR_RDMA_WRITE};
  List<Transfer, Transfer> written_;  ///< Posted, and not known to be in the peer's memory.
  std::uint32_t unconfirmed_ = 0;     ///< No read has been posted for so many, at the back.
  List<Transfer, Transfer> refused_;  ///< The Sink has yet to hear of these.
  Copy put_;
  std::uint32_t notice_ = 0;
  // Credits counts these along with the messages.
  std::uint64_t notices_sent_ = 0;
  std::uint64_t notices_received_ = 0;

  std::optional<Remains> remains_;
};

}  // namespace tagwire::verbs::rc
