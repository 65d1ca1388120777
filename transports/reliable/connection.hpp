// One peer of the reliable transport: the Link above, and the packets below.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lib/transport/network_transport.hpp"
#include "transports/reliable/inbound.hpp"
#include "transports/reliable/outbound.hpp"

namespace tagwire::reliable {

class Connection;

// The transport-wide lists that a connection can be in.
struct Owing;
struct Timed;
struct Newsworthy;

/// What the connections of one transport share.
struct Resources : ProgressState {
  Resources(const TransportContext& its_context, std::unique_ptr<Wire> wire,
            std::function<Instant()> its_clock, std::uint32_t its_epoch)
      : ProgressState(its_context),
        context(its_context),
        clock(std::move(its_clock)),
        now(clock()),
        epoch(its_epoch),
        packets(std::move(wire), its_context.counters) {}

  TransportContext context;
  std::function<Instant()> clock;
  Instant now;  ///< One reading serves a whole batch.
  std::uint32_t epoch;
  Packets packets;
  std::vector<Packet*> burst;

  List<Connection, Owing> owing;      ///< Those with something that may be sent now.
  List<Connection, Timed> timed;      ///< Those with a deadline,
  Instant deadline = Instant::max();  ///< none of which is before this.
  List<Connection, Newsworthy> news;  ///< Those that the Sink has yet to hear from.
  bool in_batch = false;              ///< What is posted now goes out at the end of the batch.

  // Peers share the wire's backlog if they have sent data in this period or in the last.
  std::uint32_t period = 1;
  std::uint32_t senders = 0;
  std::uint32_t senders_before = 0;
};

class Connection final : public Link,
                         public Hook<Owing>,
                         public Hook<Timed>,
                         public Hook<Newsworthy> {
 public:
  /// Who is calling. The progress thread keeps what it receives for the owner.
  enum class Caller : std::uint8_t { owner, async_progress };

  /// `address` is the peer's on the wire. Throws Error if it is out of reach.
  Connection(Resources& resources, const Identity& peer, std::uint32_t peer_epoch,
             std::uint32_t number, Bytes address);

  bool inject(const Header& header, Bytes payload) override;
  bool send(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) override;
  bool lend(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) override;
  void recall(const Cursor& payload) override;
  void flush() override;
  void disconnect() override;

  /// Our side wants the connection, and so the Sink knows of it. Throws Error if it has given way.
  void open();
  /// Our wire has a new address, which the peer must learn.
  void on_moved();
  /// False if it comes from another incarnation of the peer. `address` is that of a request.
  /// Throws Error if it is new, and out of reach.
  [[nodiscard]] bool on_hello(const PacketHeader& header, const Hello& hello, Bytes address);
  /// Any packet but a request or a reply. False if it is garbled.
  [[nodiscard]] bool on_packet(const PacketHeader& header, Bytes body, bool congested,
                               Caller caller) {
    const bool predicted = header.type == Type::messages && state_ == State::open && announced_ &&
                           caller == Caller::owner && !congested && inbound_.in_step() &&
                           inbound_.expected() == header.sequence && newest_serial_ < header.serial;
    return predicted ? on_predicted(header, body) : on_any(header, body, congested, caller);
  }

  /// Sends what may go now. False if the wire is full.
  bool transmit();
  /// Acts on what is due.
  void check_deadlines();
  /// Another `interval` has passed. Asks after a silent peer, and at last gives it up.
  void count_silence(Duration interval);
  /// Ends the connection, and has the Sink told. One that may give way does so.
  void fail(std::string_view reason);
  /// Tells the Sink what has happened without it.
  void report();

  /// Prepares for its destruction. False while the Sink or the peer has yet to hear of its end.
  [[nodiscard]] bool retire();

  [[nodiscard]] const Identity& peer() const { return peer_; }
  [[nodiscard]] std::uint32_t number() const { return number_; }
  [[nodiscard]] bool drained() const { return outbound_.empty() && state_ != State::closing; }

 private:
  enum class State : std::uint8_t { connecting, open, closing, closed };
  static constexpr std::uint32_t no_number = ~std::uint32_t{0};

  Connection(Resources& resources, std::unique_ptr<Route> route);

  /// Until it is open it then takes no post, so that another transport can take its place.
  [[nodiscard]] bool may_give_way() const {
    return state_ == State::connecting && resources_.context.has_fallback;
  }
  void start_requests();
  void become_open();
  void follow(Bytes address);

  /// False if the message has to be queued like any other.
  bool send_at_once(const Header& header, Bytes payload);
  [[gnu::noinline]] bool send_in_turn(const Header& header, Bytes payload);
  [[nodiscard]] std::uint8_t next_streak() const;
  /// Queues the start of a frame, and returns its packet for the payload; null if there is no room.
  Packet* add_frame(Type type, const Header& header, std::size_t size);
  /// Only the last packet asks for an answer.
  void write_headers(std::span<Packet* const> burst, bool answer_now);
  void write_header(Packet& packet, std::uint16_t window, bool answer_now);
  bool send_control(Type type, bool answer_now = false);
  std::uint16_t offer_window();
  void owe();

  bool on_predicted(const PacketHeader& header, Bytes frames);
  bool on_any(const PacketHeader& header, Bytes body, bool congested, Caller caller);
  void count_as_sender();
  void on_data(const PacketHeader& header, Bytes frames, Caller caller);
  void on_close(const PacketHeader& header);
  void deliver(Bytes frames);
  void deliver_due();
  void note_news();
  [[nodiscard]] Instant deadline() const;
  void schedule();

  Resources& resources_;
  std::unique_ptr<Route> route_;
  Outbound outbound_;
  Inbound inbound_;
  Identity peer_{};
  std::uint32_t peer_epoch_ = 0;
  std::uint32_t number_ = 0;
  Sequence address_digest_{};  ///< Of the address that route_ leads to.
  std::uint32_t peer_number_ = no_number;
  Sequence newest_serial_ = first_sequence + -1;  ///< Of the peer's packets.
  std::uint32_t sending_period_ = 0;              ///< The last in which the peer sent data.
  Instant ack_deadline_ = Instant::max();
  Instant retry_deadline_ = Instant::max();  ///< Of a request or a close.
  Instant last_flush_{};
  Duration silence_{};
  std::unique_ptr<std::string> failure_;  ///< Until the Sink has heard, or for good if it gave way.
  std::uint16_t marks_ = 0;
  std::uint8_t retries_ = 0;
  std::uint8_t streak_ = 0;  ///< Flushes in quick succession.
  State state_ = State::connecting;
  bool announced_ = false;
  bool ack_owed_ = false;
  bool question_owed_ : 1 = false;
  bool gave_way_ : 1 = false;
  bool wanted_ : 1 = true;         ///< The Sink has not disconnected it.
  bool stopped_peer_ : 1 = false;  ///< The last window that we offered was zero.
};

}  // namespace tagwire::reliable
