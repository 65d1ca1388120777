// The link to one peer: its frames, the memory open to it, and whether it still lives.
#pragma once

#include <map>
#include <string>

#include "transports/ofi/rma_queue.hpp"

namespace tagwire::ofi {

/// The methods of Link take an AsyncProgress::Lock; all others need it.
class Connection final : public Link, public Hook<> {
 public:
  enum class Stage : std::uint8_t { unused, dialling, accepting, open, ended };

  Connection(Resources& resources, const Identity& its_peer, std::uint32_t number);

  bool send(const Header& header, Cursor& payload, std::size_t offset, std::size_t length) override;
  std::optional<RegisteredBuffer> register_memory(Bytes buffer, RegisteredBuffer::To to) override;
  void deregister_memory(const RegisteredBuffer& registered) override;
  bool get(Transfer& transfer) override { return start(Work::Kind::read, transfer); }
  bool write(Transfer& transfer) override { return start(Work::Kind::write, transfer); }
  Put put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice) override;
  void disconnect() override;

  [[nodiscard]] Greeting greeting() const { return {resources_.context.identity, peer, number_}; }
  /// Tells the Sink of a peer that it has not asked for.
  void greeted(const Greeting& greeting);
  void open();
  /// The Sink hears of it after all that has arrived. `why` follows the peer's description. If
  /// nothing has passed yet and another transport may do, the peer is declined instead of lost.
  void fail(std::string_view why);
  /// Call every `interval`: asks a silent peer to answer, and gives up on one that does not.
  void sweep(Duration interval);

  /// Sends a frame of our own, now or once the provider has room.
  void owe(Frame::Type type);
  /// Posts what the provider had no room for.
  void catch_up();
  /// Judges a post: false if the provider has no room. Any other refusal fails the connection.
  bool taken(ssize_t result);
  /// Tells the peer that a put has arrived. False if the provider has no room.
  [[nodiscard]] bool post_notice(std::uint32_t notice);
  /// Tells a living peer that we hang up, if the provider has room.
  void say_farewell();
  /// Whether all our messages and writes have arrived. If that is not known, asks.
  bool confirm_delivery();

  /// Returns whether it has kept `receive`, as news.
  bool on_frame(const Frame& frame, Bytes body, Work& receive);
  void on_completion(Work& work);
  /// The provider is done with a send, read or write.
  void retire(Work& work);
  void retire_all();

  [[nodiscard]] std::uint32_t number() const { return number_; }
  /// Whether the provider has yet to finish a send, read or write.
  [[nodiscard]] bool has_work() const { return sends_posted_ > 0 || copying(); }
  [[nodiscard]] bool was_open() const { return was_open_; }
  [[nodiscard]] bool said_farewell() const { return farewell_ == nullptr; }
  [[nodiscard]] bool copying() const { return rma_.has_posted(); }
  [[nodiscard]] bool registered_for_writes() const { return !open_to_writes_.empty(); }

  const Identity peer;
  Stage stage = Stage::unused;
  fid_ep* endpoint = nullptr;
  fi_addr_t destination = FI_ADDR_UNSPEC;
  bool announced = false;  ///< The Sink knows of it, or has that news coming.
  bool asked_for = false;  ///< The Sink has its address, and so could try another transport.
  bool declined = false;
  bool wanted = true;  ///< The Sink has not disconnected it.
  std::string reason;  ///< Why it has ended.

 private:
  /// `fill` writes the `size` bytes that follow the Frame.
  template <class Fill>
  bool post_frame(Frame::Type type, std::size_t size, const Fill& fill);
  bool post_own(Frame::Type type);
  void on_acknowledgement(std::uint32_t acknowledged);
  bool on_message(std::uint32_t sequence, Bytes body, Work& receive);
  bool start(Work::Kind kind, Transfer& transfer);

  Resources& resources_;
  const std::uint32_t number_;
  std::uint32_t peer_number_ = 0;
  bool was_open_ = false;

  std::uint32_t sent_ = 0;
  std::uint32_t acknowledged_ = 0;
  std::uint32_t received_ = 0;
  std::uint32_t received_told_ = 0;                        ///< In our last frame.
  std::map<std::uint32_t, std::vector<std::byte>> early_;  ///< By sequence.
  unsigned owed_ = 0;                                      ///< A bit for each Frame::Type.
  bool asking_ = false;                                    ///< A ping awaits its pong.
  Duration silence_{};

  List<Work> sends_;
  std::size_t sends_posted_ = 0;
  Work* farewell_ = nullptr;
  RmaQueue rma_{resources_, *this};
  std::vector<const registration::Region*> open_to_writes_;
};

}  // namespace tagwire::ofi
