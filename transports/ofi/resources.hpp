// What all connections of an ofi transport share: buffers, work under way, and news for the Sink.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "lib/base/list.hpp"
#include "lib/base/pages.hpp"
#include "lib/base/pool.hpp"
#include "lib/transport/network_transport.hpp"
#include "lib/transport/number_table.hpp"
#include "lib/transport/rma.hpp"
#include "transports/ofi/domain.hpp"
#include "transports/ofi/frames.hpp"

namespace tagwire::ofi {

class Connection;
class Endpoints;

/// Comes first in Work, so that a provider which asks for FI_CONTEXT has its room.
struct ProviderRoom {
  fi_context2 room;
};

/// What a provider has been asked to do, or will be as soon as it has room.
struct Work : ProviderRoom, Hook<> {
  enum class Kind : std::uint8_t { receive, send, read, write };

  Kind kind = Kind::receive;
  Connection* connection = nullptr;  ///< Null for a receive that all share, and a spare buffer.
  MutableBytes memory;               ///< Of a receive or send.
  void* descriptor = nullptr;

  // Of a read or write.
  RmaSplitter pieces;  ///< Those that have not completed.
  const registration::Region* region = nullptr;
  Work* bounce = nullptr;        ///< The send whose buffer it has borrowed while it is posted.
  Transfer* transfer = nullptr;  ///< Null for a put, which has a notice instead.
  std::uint32_t notice = 0;
  bool carries_notice = false;  ///< Otherwise a frame has to follow the put.
};

/// Buffers for frames, each with its Work.
struct Slab {
  /// Throws Error.
  Slab(Domain& domain, std::size_t count, std::size_t size);
  /// The works stay, for completions that come late.
  void free_buffers();

  Pages memory;
  Owned<fid_mr> region;
  std::vector<Work> works;
};

/// Something to tell the Sink. It waits here, since only the owner's poll may call that.
struct News {
  enum class Kind : std::uint8_t { accepted, opened, message, transferred, landed, declined, lost };

  Kind kind;
  Connection* connection = nullptr;  ///< Unknown for a `landed` that came with a write.
  Bytes message{};                   ///< In `receive`, or else in `copy`.
  Work* receive = nullptr;
  std::vector<std::byte> copy{};
  Transfer* transfer = nullptr;
  std::uint32_t notice = 0;
};

/// All of it needs an AsyncProgress::Lock.
class Resources : public ProgressState {
 public:
  /// Throws Error.
  explicit Resources(const TransportContext& its_context);
  Resources(const Resources&) = delete;
  Resources& operator=(const Resources&) = delete;
  ~Resources();

  /// Makes the buffers, and posts the receives that all share, if there is a place for them.
  void stock(fid_ep* shared_receiver);
  /// Ends receiving, ahead of closing the last endpoint, and deregisters the buffers if they are
  /// bound to that. Otherwise they must outlast it: ofi_rxm completes receives even as it closes,
  /// and reads their descriptors to do so.
  void clear();

  Connection& connection_to(const Identity& peer);
  /// See Transport::forget().
  [[nodiscard]] bool forget(const Identity& peer);
  [[nodiscard]] const auto& connections() const { return connections_; }

  /// Takes completions and turns them into news, without calling the Sink. False if there were
  /// none.
  bool harvest();
  /// Posts a receive, or has harvest() do so once the provider has room.
  void repost(Work& receive);
  /// Copies waiting messages out of their buffers, and reposts those.
  void free_receives();
  /// Whether something waits for the provider to have room.
  [[nodiscard]] bool stalled() const { return !unposted_.empty() || !owing.empty(); }

  TransportContext context;
  Domain domain;
  Endpoints* endpoints = nullptr;
  const std::size_t frame_size;
  bool has_writedata;  ///< Until the provider says otherwise.

  std::vector<News> news;
  std::size_t news_told = 0;
  std::size_t news_freed = 0;  ///< No earlier item holds a receive.

  std::vector<std::byte> scratch;  ///< For a frame that the provider copies at once.
  std::vector<Work*> spare_sends;
  Pool<Work> copies;
  std::size_t copies_posted = 0;
  List<Connection> owing;  ///< Those with frames or copies that the provider has had no room for.

 private:
  void on_completion(const fi_cq_data_entry& completion);
  void on_error();
  void on_arrival(Work& receive, std::size_t length);
  bool try_repost(Work& receive);

  std::unique_ptr<Slab> sends_;
  std::unique_ptr<Slab> receives_;
  fid_ep* shared_receiver_ = nullptr;
  List<Work> unposted_;
  /// From a random number on, so that a frame for an earlier process finds nobody.
  NumberTable<Connection> by_number_;
  std::vector<std::unique_ptr<Connection>> connections_;
  std::map<Identity, Connection*> by_peer_;
};

}  // namespace tagwire::ofi
