// The way to one peer on the node: its segment, and our lane in it.
#pragma once

#include <cstdint>
#include <string>

#include "lib/base/store_chooser.hpp"
#include "lib/transport/transport.hpp"
#include "transports/shm/doorbell.hpp"
#include "transports/shm/exit_watch.hpp"
#include "transports/shm/line_mover.hpp"
#include "transports/shm/method_table.hpp"
#include "transports/shm/peer_memory.hpp"
#include "transports/shm/segment_file.hpp"

namespace tagwire::shm {

class Copier;
class ShmLink;
struct Stalled;
struct Moving;

/// What the links of one transport share.
struct Resources {
  Resources(const TransportContext& its_context, Copier* its_copier, const NodeSharers& sharers);

  /// Whether the queue of that name existed a moment ago. Its segment, if any, saves most probes.
  /// After false, errno is as after Doorbell::exists().
  [[nodiscard]] bool lately_existed(std::uint64_t name, Segment* its_segment) const;

  TransportContext context;
  Copier* copier;
  SegmentFile file;
  Hello hello;
  Segment* segment = file.find(file.own());
  Mapping<Staging> stagings = map_stagings(file.descriptor(), file.own());
  Mapping<Lane> rings = map_rings(file.descriptor(), file.own());
  Doorbell doorbell;
  Fd epoll;                        ///< The doorbell, and the links' ExitWatches.
  List<ShmLink, Stalled> stalled;  ///< Links that have refused a post since the last sleep.
  List<ShmLink, Moving> moving;    ///< Links whose LineMover has work.
  /// A crowded reader may be on our own core, where the lines are best left.
  bool moves_lines = !context.crowded && LineMover::helps();
};

class ShmLink final : public Link, public Hook<Stalled>, public Hook<Moving> {
 public:
  /// Finds or maps the peer's segment, or else starts asking for it.
  ShmLink(Resources& resources, const ShmAddress& address);

  bool inject(const Header& header, Bytes payload) override;
  bool send(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) override;
  std::optional<RegisteredBuffer> register_memory(Bytes buffer, RegisteredBuffer::To to) override;
  void deregister_memory(const RegisteredBuffer& registered) override;
  bool get(Transfer& transfer) override;
  std::optional<RemoteBuffer> mappable(Bytes memory) override;
  bool read_mapped(const RemoteBuffer& start, const Strides& strides, Cursor& room,
                   std::size_t length) override;
  std::shared_ptr<std::byte> map(const RemoteBuffer& start, std::size_t length) override {
    return connected_ ? memory_.pin(start, length) : nullptr;
  }
  bool read_now(MutableBytes local, std::uint64_t address) override {
    return copy_now(Direction::pull, local, address);
  }
  bool write_now(Bytes local, std::uint64_t address) override {
    return copy_now(Direction::push, local, address);
  }
  void disconnect() override;
  bool wake_peer() override {
    if (segment_ != nullptr) wake();
    return true;
  }

  /// Posts an entry of the transport's own.
  bool post(EntryType type, Bytes body);
  void wake() {
    // No fence: a wake-up that this misses is made up for by the sleeper's short first nap.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (segment_->asleep.load(std::memory_order_relaxed)) [[unlikely]]
      ring_doorbell();
  }
  /// Asks to be woken when there is room again. False if the peer cannot do that.
  bool await_room();

  /// Gives our ring back to the peer.
  void move_to_inbox();

  /// For idle moments.
  void move_lines();

  void on_visit(Visit visit);
  void on_exit();
  /// Repeats steps of connecting that could not be taken; returns whether any is left.
  bool resume_connecting();

  [[nodiscard]] bool connected() const { return connected_; }
  [[nodiscard]] Segment* segment() const { return segment_; }
  /// Maps the peer's staging buffers on first use. Empty if that fails.
  [[nodiscard]] std::span<Staging> stagings();
  [[nodiscard]] bool peer_left() const final;
  /// Asks the kernel.
  [[nodiscard]] bool peer_exited() const;
  /// Why the link is of no more use, or empty.
  [[nodiscard]] std::string fault() const;

  /// Of our buffers that the peer has yet to read.
  [[nodiscard]] std::size_t registered_bytes() const { return registered_bytes_; }
  PeerMemory& memory() { return memory_; }
  /// Copies payload into the peer's segment.
  void store(std::byte* to, Bytes payload) { stores_.write(to, payload); }
  MethodTable& methods() { return methods_; }
  /// True on one side of each pair.
  [[nodiscard]] bool leads() const { return resources_.hello.address.name < address_.name; }

  std::uint32_t inbound_ticket = 0;  ///< The peer's, in our segment.
  /// What the peer has put in our inbox since the last review of the rings.
  struct {
    std::uint32_t entries = 0;
    std::uint64_t bytes = 0;
  } inbound;

 private:
  template <class Fill>
  bool write_entry(EntryType type, std::size_t size, const Fill& fill);
  template <class Fill>
  bool write_to_ring(EntryType type, std::size_t size, const Fill& fill);
  template <class Fill>
  bool write_to_inbox(EntryType type, std::size_t size, const Fill& fill);
  bool append_to_inbox(EntryType type, Bytes body);
  bool inject_slowly(const Header& header, Bytes payload);
  bool inject_long(const Header& header, Bytes payload);
  void pack(MutableBytes to, Cursor& payload, std::size_t offset);
  bool copy_now(Direction direction, Bytes local, std::uint64_t address);
  bool greet();
  void move_to_ring();
  bool stall();
  void adopt(const Fd& memfd);
  void take_ticket(Segment& segment);
  template <class Item>
  std::span<Item> map_once(Mapping<Item>& part,
                           Mapping<Item> (*mapper)(const Fd&, const SegmentAddress&));
  void ring_doorbell();

  Lane* ring_ = nullptr;  ///< Until there is one, entries go to the shared inbox.
  LaneWriter ring_writer_{};
  LineMover mover_;
  Segment* segment_ = nullptr;
  Resources& resources_;
  ShmAddress address_;
  Mapping<Segment> foreign_segment_;  ///< If it is not in our own file.
  Mapping<Staging> stagings_;
  Mapping<Lane> rings_;
  ExitWatch exit_watch_{resources_.epoll};
  PeerMemory memory_{address_, resources_.context.counters};
  MethodTable methods_;
  StoreChooser stores_{!resources_.context.crowded && StoreChooser::helps()};
  std::size_t registered_bytes_ = 0;
  std::uint32_t ticket_ = 0;  ///< Ours, in the peer's segment.
  std::uint32_t inbox_entries_ = 0;
  std::string failure_;
  bool connected_ = true;
  bool greeted_ = false;
  bool call_owed_ = false;
  bool exited_ = false;
};

}  // namespace tagwire::shm
