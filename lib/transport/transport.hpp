// What the protocols need from below: messages that arrive exactly once and in order per peer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/bytes.hpp"
#include "lib/base/clock.hpp"
#include "lib/base/counters.hpp"
#include "lib/base/cursor.hpp"
#include "lib/base/list.hpp"
#include "lib/base/settings.hpp"
#include "lib/base/strided.hpp"
#include "tagwire/types.hpp"

namespace tagwire {

namespace registration {
class OwnMemory;
}
namespace gpu {
class Driver;
}

/// Names a queue among all queues anywhere.
struct Identity {
  std::uint64_t key;  ///< Random, and shared by the queues of one job.
  std::int64_t rank;

  auto operator<=>(const Identity&) const = default;
};

/// Leads every message. Transports do not look inside; lib/protocol/messages.hpp does.
struct Header {
  std::uint64_t control;
  std::uint64_t first;
  std::uint64_t second;
};

/// A message whose payload follows its header in memory.
struct FlatMessage {
  [[nodiscard]] Bytes payload() const {
    return {reinterpret_cast<const std::byte*>(header + 1), length};
  }

  const Header* header;
  std::size_t length;
};

/// How a peer reaches some of our memory.
struct RemoteBuffer {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

/// A buffer that a link has opened to its peer.
struct RegisteredBuffer {
  /// `access` is both, for a region. Its key is void once it is deregistered.
  enum class To : std::uint8_t { reads, writes, access };

  RemoteBuffer remote;
  void* hold = nullptr;  ///< The link's own.
};

/// A copy out of or into a peer's memory. It belongs to the link from get() or write() until
/// Sink::transferred().
struct Transfer : Hook<Transfer> {
  MutableBytes local;
  RemoteBuffer remote;
  bool of_region = false;  ///< For the Sink's use.
};

/// What a link that was cut off leaves, so that another can go on where it stopped.
struct Remains {
  std::uint64_t received = 0;                    ///< How many messages it has delivered.
  std::uint64_t first_kept = 0;                  ///< How many it had sent before those that follow.
  std::vector<std::vector<std::byte>> messages;  ///< Each a Header and its payload.
  std::vector<Transfer*> transfers;              ///< Those that had not ended.
};

/// One transport's connection to one peer. It lives until Transport::forget().
///
/// A post that returns false has changed nothing, and is tried again after a later poll. That is
/// also the answer while connecting and after a failure, which the transport reports to its Sink.
class Link {
 public:
  struct Limits {
    /// A longer transfer never goes through a link's own buffers.
    static constexpr std::size_t most_bounced = 64 << 10;

    std::size_t max_payload;  ///< Of one message. At least 256.
    std::size_t eager_limit;  ///< Above this a rendezvous is faster.
    bool reads = false;       ///< It has get(), though any one read may be refused.
    bool writes = false;      ///< It has write(), and registers memory for `access`.
    bool same_node = false;
    bool reaches_gpu = false;  ///< register_memory(), and long transfers, take GPU memory.
    std::string_view
        uncached{};  ///< Why the application's memory is registered for each use, if so.
  };

  explicit Link(const Limits& its_limits) : limits(its_limits) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  /// Copies a message into the transport, which delivers it with no further call.
  [[nodiscard]] virtual bool inject(const Header& header, Bytes payload) {
    Cursor cursor{SendBuffer{payload}};
    if (!send(header, cursor, 0, payload.size())) return false;
    flush();
    return true;
  }
  /// The same for `length` bytes of `payload` from `offset` on, but it may wait for flush().
  [[nodiscard]] virtual bool send(const Header& header, Cursor& payload, std::size_t offset,
                                  std::size_t length) = 0;
  /// As send(), but the message may overtake others, and `payload` may be read until recall().
  [[nodiscard]] virtual bool lend(const Header& header, Cursor& payload, std::size_t offset,
                                  std::size_t length) {
    return send(header, payload, offset, length);
  }
  /// The peer has all that it wants of `payload`.
  virtual void recall(const Cursor& /*payload*/) {}
  /// Ends a run of send() and lend().
  virtual void flush() {}

  /// Opens `buffer` to the peer's get() or put() until deregistered. Nothing if this link cannot.
  [[nodiscard]] virtual std::optional<RegisteredBuffer> register_memory(
      Bytes /*buffer*/, RegisteredBuffer::To /*to*/) {
    return std::nullopt;
  }
  /// Also follows disconnect().
  virtual void deregister_memory(const RegisteredBuffer& /*registration*/) {}

  /// Starts a read of the peer's memory, or queues it. False if this link cannot read.
  [[nodiscard]] virtual bool get(Transfer& /*transfer*/) { return false; }

  /// Starts a write, or queues it. It ends once the bytes are in the peer's memory, of which the
  /// peer's Sink hears nothing. False if this link cannot write.
  [[nodiscard]] virtual bool write(Transfer& /*transfer*/) { return false; }

  /// Maps memory that the peer's heap key names, for as long as the result is kept. May be null.
  [[nodiscard]] virtual std::shared_ptr<std::byte> map(const RemoteBuffer& /*start*/,
                                                       std::size_t /*length*/) {
    return nullptr;
  }
  /// Each copies at once, without the peer's help, between `local` and an address in the peer's
  /// process. False if it was refused or cut short.
  [[nodiscard]] virtual bool read_now(MutableBytes /*local*/, std::uint64_t /*address*/) {
    return false;
  }
  [[nodiscard]] virtual bool write_now(Bytes /*local*/, std::uint64_t /*address*/) { return false; }

  /// How the peer's read_mapped() finds `memory`, if it can. There is nothing to deregister.
  [[nodiscard]] virtual std::optional<RemoteBuffer> mappable(Bytes /*memory*/) {
    return std::nullopt;
  }
  /// Copies the first `length` bytes of the peer's rows into `room`, at once. After false, which is
  /// the answer if they are not mapped, those bytes of `room` may hold anything.
  [[nodiscard]] virtual bool read_mapped(const RemoteBuffer& /*start*/, const Strides& /*strides*/,
                                         Cursor& /*room*/, std::size_t /*length*/) {
    return false;
  }

  /// Whether a peer on this node has let go of us, and so of the buffers that it offered. It is
  /// true before the Sink hears of that, so a copy from such a buffer holds if this is false after
  /// it.
  [[nodiscard]] virtual bool peer_left() const { return false; }

  enum class Put : std::uint8_t { posted, again, refused };
  /// Writes `part` to the peer, whose Sink then gets `notice`. The peer's
  /// answer is the only completion. After `refused` the bytes have to go as messages.
  [[nodiscard]] virtual Put put(Bytes /*part*/, const RemoteBuffer& /*remote*/,
                                std::uint32_t /*notice*/) {
    return Put::refused;
  }

  /// Stops trying to recover, so that a later poll reports the link as lost.
  virtual void give_up() {}
  /// For Sink::lost(), ahead of disconnect(). Nothing unless the peer may still be there.
  [[nodiscard]] virtual std::optional<Remains> take_remains() { return std::nullopt; }

  /// Ends the connection for good. On return no buffer of ours is touched any more, transfers are
  /// forgotten, and the Sink hears nothing further of this link. May be called from the Sink.
  virtual void disconnect() = 0;

  /// Ends the peer's sleep, if it sleeps. False unless the link is through shared memory.
  virtual bool wake_peer() { return false; }

  Limits limits;
  void* owner = nullptr;  ///< For the Sink's use.
};

/// Where a transport reports, only ever from poll(), service() and forget(). The Sink may post.
class Sink {
 public:
  /// A peer has connected to us. Comes before anything else about a link that connect() did not
  /// return.
  virtual void accept(const Identity& peer, Link& link) = 0;
  /// `payload` is valid during the call only. False hints that the caller has what it waits for,
  /// so further messages are better left where they are until the next poll.
  virtual bool deliver(Link& link, const Header& header, Bytes payload) = 0;
  /// Takes as many messages from the front as it can with one check of the peer and of its credit,
  /// and returns their number. The next one needs deliver().
  virtual std::size_t deliver_burst(Link& /*link*/, std::span<const FlatMessage> /*burst*/) {
    return 0;
  }
  /// `copied` is false if the copy was refused; the link still carries messages.
  virtual void transferred(Transfer& transfer, bool copied) = 0;
  /// All of a peer's put() is in place.
  virtual void landed(Link& link, std::uint32_t notice) = 0;
  /// The link whose put() is to bring `notice`, for a transport that cannot tell. May be null.
  virtual Link* writer_of(std::uint32_t /*notice*/) { return nullptr; }
  /// The peer will not take this connection, which has accepted no post. Another transport may do.
  virtual void declined(Link& link, std::string_view reason) = 0;
  /// The peer is gone, and all that arrived from it has been delivered.
  virtual void lost(Link& link, std::string_view reason) = 0;

 protected:
  ~Sink() = default;
};

/// What a transport is made with. All of it outlives the transport.
struct TransportContext {
  Identity identity;
  const Settings& settings;
  Counters& counters;
  Sink& sink;
  bool crowded = false;  ///< The processes of the node share cores.
  std::string device{};  ///< A name from the transport's survey. Empty leaves the choice to it.
  tagwire::gpu::Driver* gpu = nullptr;  ///< Null unless its memory may be registered.
  bool has_fallback = false;            ///< A peer that never answers is declined, and not lost.
  registration::OwnMemory* own_memory = nullptr;
};

class Transport {
 public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual std::string_view name() const = 0;
  [[nodiscard]] virtual std::vector<std::byte> address() const = 0;

  /// Returns without waiting for the peer. Throws Error with the reason if it is out of reach.
  virtual Link& connect(const Identity& peer, Bytes address) = 0;

  /// Delivers what has arrived and advances what is under way. Returns whether anything happened.
  virtual bool poll() = 0;

  /// The rare and slow part of polling: called every few milliseconds and after each sleep.
  virtual bool service() { return false; }

  /// Prepares to sleep until descriptor() is readable, and returns for how long at most. The
  /// caller then polls once more, and may not sleep after all.
  virtual Duration arm() { return Duration::max(); }
  /// The caller does sleep now, for no longer than this returns, and then calls service().
  virtual Duration begin_sleep() { return Duration::max(); }
  [[nodiscard]] virtual int descriptor() const { return -1; }

  /// Whether every accepted message would arrive even if the transport were destroyed now.
  [[nodiscard]] virtual bool drained() const { return true; }

  /// Frees all that is kept for a peer whose links the Sink has disconnected. False if some of it
  /// is still in use, so that the call must be repeated later. Like service(), it may call the
  /// Sink.
  [[nodiscard]] virtual bool forget(const Identity& /*peer*/) { return true; }
  /// TransportContext::crowded has changed.
  virtual void set_crowded(bool /*crowded*/) {}
};

/// What a module exports for each of its transports. The caller owns the result. Throws Error.
using OpenTransport = Transport*(const TransportContext& context);

}  // namespace tagwire
