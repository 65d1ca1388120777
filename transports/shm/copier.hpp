// Reads of a peer's memory. Each takes the method that its link's MethodTable names.
//
// - Direct: the reader copies it all.
// - Shared: the reader cuts it into chunks and pulls them from the front. It invites the owner of
//   the data to push chunks from the back, and they meet wherever their speeds put them.
// - Staged: the reader invites the owner to copy it into a Staging, and copies it out from there.
// - Pushed: as shared, but the reader leaves all chunks to the owner, which maps the destination.
//
// The owner helps only while it is in the library, so the reader can always finish alone.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/base/buffer_history.hpp"
#include "lib/base/pool.hpp"
#include "transports/shm/link.hpp"

namespace tagwire::shm {

/// SharedCopy::claims: the chunks in [front, back) are unclaimed.
struct Claims {
  std::uint32_t generation;  ///< Makes a late invitation harmless.
  std::uint16_t front;
  std::uint16_t back;
};

/// The body of EntryType::help_copy, push_copy and stage_copy.
struct Invitation {
  std::uint32_t slot;
  std::uint32_t generation;
  RemoteBuffer source;
  RemoteBuffer destination;
  std::uint64_t length;
  std::uint64_t chunk;
};

class Copier {
 public:
  /// On `crowded` cores there is no idle one to help, so nobody is invited.
  Copier(Resources& resources, bool crowded);

  void set_crowded(bool crowded) { invites_ = !crowded && !under_memcheck_; }

  /// How the peer is to name a buffer that it may read.
  RemoteBuffer offer(ShmLink& link, Bytes buffer);
  /// False if the peer's buffer is out of reach.
  [[nodiscard]] bool start(ShmLink& link, Transfer& transfer);
  /// See Link::read_mapped(). Also false for short rows, while packing them is the faster method.
  [[nodiscard]] bool read_rows(ShmLink& link, const RemoteBuffer& start, const Strides& strides,
                               Cursor& room, std::size_t length);
  /// Ignores the types that are not about copies.
  void on_entry(ShmLink& link, EntryType type, Bytes body);
  /// Returns only when the peer can no longer write to our buffers.
  void abandon(ShmLink& link);

  [[nodiscard]] bool busy() const { return work_ > 0; }
  /// Whether advance() may soon have work of which no peer will tell us.
  [[nodiscard]] bool awaits_a_deadline() const {
    return !staged_.empty() || !left_to_peer_.empty();
  }
  /// Returns whether anything happened.
  bool advance();

 private:
  struct Pull : Hook<> {
    Pull(ShmLink& its_link, Transfer& its_transfer) : link(&its_link), transfer(&its_transfer) {}

    ShmLink* link;
    Transfer* transfer;
    Invitation plan{};
    MethodTable::Entry* choice = nullptr;  ///< Null if there was none to make.
    MessageKind kind{};
    Method method = Method::direct;
    bool failed = false;

    SharedCopy* shared = nullptr;
    std::uint32_t chunks = 1;
    std::uint32_t theirs = 0;  ///< How many the peer has claimed; final once claims are closed.

    std::optional<StagingReader> staging;
    Instant last_moved{};
    bool taken_over = false;
  };

  struct Push {
    ShmLink* link;
    Invitation plan;
    bool alone;  ///< The reader copies nothing, so the stores need not suit its cache.
  };

  struct Fill {
    ShmLink* link;
    StagingWriter writer;
  };

  bool begin_waiting();
  void choose_method(Pull& pull);
  void share(Pull& pull);
  static void pull_chunks(Pull& pull);
  static void close_claims(Pull& pull);
  void push_chunks(const Push& push);
  bool store_chunk(const Push& push, std::size_t index);
  bool watch_pushes();

  [[nodiscard]] bool is_staging(const ShmLink& link) const;
  bool stage(Pull& pull);
  bool drain_stagings(Duration absence);
  void take_over(Pull& pull);
  bool fill_stagings();

  static bool peer_is_done(const Pull& pull);
  bool finish_landed();
  void finish(Pull& pull);
  void observe(const Pull& pull);
  /// Tells the chooser of a message, and the peer of the next method if we choose for both.
  void record(ShmLink& link, const MessageKind& kind, const MethodChooser::Observation& message);
  void discard(Pull& pull);

  Resources& resources_;
  /// It cannot see a peer's writes, and would object to our pushing a struct's padding.
  bool under_memcheck_;
  bool invites_;
  std::size_t work_ = 0;
  Pool<Pull> pool_;
  List<Pull> waiting_;
  List<Pull> begun_;         ///< Direct or shared, and ours to copy next.
  List<Pull> staged_;        ///< At most one for each link.
  List<Pull> left_to_peer_;  ///< Pushed, with chunks that are not yet claimed.
  List<Pull> landing_;       ///< Our part is done, and the peer's last chunk is on its way.
  std::vector<Push> pushes_;
  std::vector<Fill> fills_;
  std::vector<std::uint32_t> free_slots_;
  std::vector<std::uint32_t> free_stagings_;
  std::uint32_t generation_ = 0;
  Instant last_advance_{};  ///< Its end. Kept only while `staged_` has something.
  BufferHistory history_;
};

}  // namespace tagwire::shm
