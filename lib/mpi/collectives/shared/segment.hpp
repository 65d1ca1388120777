// The memory through which the ranks of a node pass the data of their collectives.
//
// Each rank has an area that only it writes. A collective is a run of numbered posts: a rank writes
// its own, and reads those of the others in rising order. It says how far it has read, and that
// frees the writers' room. One collective at a time uses a segment.
#pragma once

#include <sched.h>

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lib/api/node_access.hpp"
#include "lib/base/buffer_history.hpp"
#include "lib/base/store_chooser.hpp"
#include "lib/mpi/collectives/schedule.hpp"
#include "lib/runtime/shared_region.hpp"
#include "lib/transport/memcheck.hpp"

namespace tagwire::mpi {

/// Stands for all ranks where one could be named.
inline constexpr int every_rank = -1;

/// Where the data of a post is.
enum class Place : std::uint8_t { segment, loan, message };

/// A buffer of this rank that the others may be able to read in place.
struct Loan {
  [[nodiscard]] bool copied() const { return place == Place::segment; }

  std::uint64_t key = 0;  ///< Zero if they cannot.
  std::size_t length = 0;
  /// Otherwise posts carry copies, and ask the readers to map the buffer for the next time.
  Place place = Place::segment;
};

/// What a reader finds in a post.
struct Piece {
  /// Null if it is missing, which has failed the schedule. Of a loan, the start of the whole.
  const std::byte* data;
  std::size_t length;  ///< Of the writer's whole part, as it has said.
  Place place;
};

/// The methods that take a schedule give false or nothing after making it wait, and are then called
/// again with the same arguments. Ranks are places in `members`.
class Segment {
 public:
  static constexpr int max_ranks = 512;
  /// Reductions meet in a tree with this many branches at each level.
  static constexpr int radix = 4;
  /// The most bytes in a post that is the same for all readers, and in one reader's part of any
  /// other.
  static constexpr std::size_t max_piece = 32 << 10;
  static constexpr std::size_t max_part_piece = 16 << 10;
  /// A stamp is a collective's ticket above the number of a post.
  static constexpr int post_bits = 28;
  static constexpr std::uint64_t max_ticket = (std::uint64_t{1} << (64 - post_bits)) - 2;

  Segment(const detail::NodeAccess& node, std::span<const Rank> members, int rank);

  // Setting up. One rank creates, the others open, and all join and then settle.
  [[nodiscard]] detail::MemoryHandle create() { return region_.create(area_offset(size())); }
  [[nodiscard]] bool open(const detail::MemoryHandle& handle) {
    return region_.open(handle, area_offset(size()));
  }
  void join();
  /// Whether all had joined when the first one settled. So all give the same answer.
  [[nodiscard]] bool settle();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Rank queue_rank(int rank) const { return members_[rank]; }
  [[nodiscard]] std::size_t part_piece() const { return part_piece_; }

  void begin(std::uint64_t ticket) {
    first_stamp_ = ticket << post_bits;
    first_slot_ = ticket * slots_per_ticket_;
    // The next collective's first store then need not wait for its readers' caches.
    __builtin_prefetch(&own_->posts[slot_of(slots_per_ticket_)], 1);
  }
  /// Takes how the wait went that was last asked for. False if a revocation has ended it. The turn
  /// must then never end, since this rank would write over posts that others may still be reading.
  [[nodiscard]] bool resume(Schedule& schedule, const Status& waited) {
    return waited.ok() || note_failed_wait(schedule, waited);
  }
  /// Has read all that it will, and waits until nobody reads its loans.
  [[nodiscard]] bool end(Schedule& schedule) {
    if (has_borrowed_) [[unlikely]]
      check_loans(schedule);
    has_read_all();
    return all_have_read(schedule, last_loan_);
  }

  /// `reader` may be every_rank. The buffer must stay as it is until they have read it.
  [[nodiscard]] Loan lend(const Elements& buffer, int reader) {
    return buffer.bytes() >= least_loan && buffer.contiguous()
               ? lend(Bytes{buffer.data(), buffer.bytes()}, reader)
               : Loan{};
  }
  /// Room for the data of a post, which is next to be published. Only a copy needs any.
  [[nodiscard]] std::byte* claim(Schedule& schedule, std::size_t post, std::size_t bytes,
                                 const Loan& loan = {});
  /// Fills some of that room.
  void store(std::byte* room, Bytes data) { stores_.write(room, data); }
  /// A `failure` from Schedule::failure_code() stands in for the data.
  void publish(std::size_t post, std::size_t length, std::uint32_t failure, const Loan& loan = {});

  void prefetch(int writer, std::size_t post) const {
    __builtin_prefetch(&peers_[writer].area->posts[slot_of(post)]);
  }
  /// The piece is valid until has_read() passes it, or the next read from that writer.
  [[nodiscard]] std::optional<Piece> read(Schedule& schedule, int writer, std::size_t post);
  /// Is done with all ranks' first `posts` posts.
  void has_read(std::size_t posts) { announce(own_->read_below, first_stamp_ + posts); }

  void has_read_all() { has_read(std::size_t{1} << post_bits); }

  /// Whether a long buffer seems to hold what it did when this was last asked.
  [[nodiscard]] bool is_unchanged(Bytes buffer) {
    return !under_memcheck_ && history_.note(buffer, 0).unchanged;
  }

  /// A message that stands in for the data of a post.
  struct Transfer {
    Elements room;  ///< The request may point at it.
    Request receive;
    Request send;
  };

  // Private memory for the collective that is running.
  [[nodiscard]] std::span<const std::byte*> operands() { return operands_; }
  [[nodiscard]] std::span<std::size_t> lengths() { return lengths_; }
  [[nodiscard]] std::span<Transfer> transfers() { return transfers_; }
  /// Gives the schedule those that have been started.
  void hand_over_transfers(Schedule& schedule);
  /// Has room for max_part_piece bytes for each level of a binary tree of the ranks, and two more.
  [[nodiscard]] std::byte* workspace() const { return workspace_.get(); }

 private:
  /// Processors fetch lines in pairs, so this far apart keeps writers out of each other's way.
  static constexpr std::size_t apart = 128;
  static constexpr std::size_t slots = 64;
  /// A post never waits for the three before it to be read, which the algorithms rely on.
  static constexpr std::size_t buffers = 4;
  /// Below this, a copy costs less than waiting for the readers.
  static constexpr std::size_t least_loan = 16 << 10;

  /// The first 32 bytes of data share a cache line with the stamp.
  struct alignas(apart) Post {
    std::atomic<std::uint64_t> stamp;
    std::uint64_t length;
    /// If set, `data` holds the loan's length.
    std::uint64_t loan_key : 56;
    Place place : 8;
    std::uint32_t failure;
    std::uint32_t offset;  ///< Of the data in the area.
    std::array<std::byte, 224> data;
  };

  /// Followed by the buffers.
  struct Area {
    alignas(apart) std::atomic<std::uint64_t> read_below;  ///< A stamp.
    alignas(apart) std::atomic<std::uint64_t> sleepers;
    detail::MemoryHandle heap;
    std::array<Post, slots> posts;
    /// For each rank, the key up to which this one has mapped its heap.
    std::array<std::atomic<std::uint64_t>, max_ranks> mapped_below;
  };

  struct Peer {
    Area* area = nullptr;
    Status loss;  ///< Why it will write no more, if so.
    detail::PeerHeap heap;
  };

  [[nodiscard]] std::size_t area_offset(int rank) const;
  [[nodiscard]] std::atomic<std::uint64_t>& joined() const;
  /// Set by a rank that leaves a collective without waiting for its loans to be read.
  [[nodiscard]] std::atomic<std::uint64_t>& abandoned() const { return (&joined())[1]; }
  bool note_failed_wait(Schedule& schedule, const Status& waited);
  void check_loans(Schedule& schedule);
  [[nodiscard]] std::size_t slot_of(std::size_t post) const { return (first_slot_ + post) % slots; }
  [[nodiscard]] Loan lend(Bytes buffer, int reader);
  static bool chooses_stores() { return !runtime.crowded && StoreChooser::helps(); }
  bool copying_is_quicker();
  std::byte* claim_buffer(Schedule& schedule, std::size_t post, std::size_t bytes);
  std::optional<Piece> read_slowly(Schedule& schedule, int writer, std::size_t post);
  const std::byte* map_loan(int writer, const Post& post);

  void announce(std::atomic<std::uint64_t>& word, std::uint64_t value) {
    word.store(value, std::memory_order_release);
    node_.wake(own_->sleepers, members_);
  }
  /// For about two microseconds or a few turns on the core, after which a wait also serves the
  /// rank's other traffic.
  static bool spin(const Schedule& schedule, const std::atomic<std::uint64_t>& word,
                   std::uint64_t least) {
    int looks = schedule.form() != Schedule::Form::blocking ? 1 : runtime.crowded ? 8 : 4096;
    while (word.load(std::memory_order_acquire) < least) {
      if (--looks == 0) return false;
      if (runtime.crowded) sched_yield();
    }
    return true;
  }
  /// Also true if the writer is lost.
  bool await(Schedule& schedule, int writer, const std::atomic<std::uint64_t>& word,
             std::uint64_t least);
  bool all_have_read(Schedule& schedule, std::uint64_t stamp) {
    return stamp < all_read_below_ || await_readers(schedule, stamp);
  }
  bool await_readers(Schedule& schedule, std::uint64_t stamp);

  const detail::NodeAccess& node_;
  std::span<const Rank> members_;
  int rank_;
  int size_;
  std::size_t buffer_size_;
  std::size_t part_piece_;
  std::size_t slots_per_ticket_;
  detail::SharedRegion region_;
  Area* own_ = nullptr;
  std::vector<Peer> peers_;
  int awaited_ = 0;
  bool has_borrowed_ = false;  ///< In this collective.

  std::uint64_t first_stamp_ = 0;
  std::uint64_t first_slot_ = 0;
  std::uint64_t all_read_below_ = 1;  ///< As last seen.
  // The latest stamp that has used each.
  std::uint64_t last_loan_ = 0;
  std::array<std::uint64_t, slots> slot_stamps_{};
  std::array<std::uint64_t, buffers> buffer_stamps_{};
  std::size_t buffer_ = 0;  ///< The one that is being filled.
  std::size_t buffer_used_ = 0;
  std::byte* claimed_ = nullptr;

  std::vector<const std::byte*> operands_;
  std::vector<std::size_t> lengths_;
  std::vector<Transfer> transfers_;
  std::unique_ptr<std::byte[]> workspace_;
  StoreChooser stores_{chooses_stores()};
  BufferHistory history_;
  /// It would object to a choice that depends on uninitialised data, such as a struct's padding.
  bool under_memcheck_ = memcheck::running();
  unsigned fresh_loans_ = 0;
};

inline std::byte* Segment::claim(Schedule& schedule, std::size_t post, std::size_t bytes,
                                 const Loan& loan) {
  const std::size_t slot = slot_of(post);
  if (!all_have_read(schedule, slot_stamps_[slot])) return nullptr;
  const bool in_slot = !loan.copied() || (loan.key == 0 && bytes <= sizeof(Post::data));
  return claimed_ = in_slot ? own_->posts[slot].data.data() : claim_buffer(schedule, post, bytes);
}

inline void Segment::publish(std::size_t post, std::size_t length, std::uint32_t failure,
                             const Loan& loan) {
  const std::size_t slot = slot_of(post);
  const std::uint64_t stamp = slot_stamps_[slot] = first_stamp_ + post;
  const auto offset = static_cast<std::uint32_t>(claimed_ - reinterpret_cast<std::byte*>(own_));
  if (loan.place == Place::loan) last_loan_ = std::max(last_loan_, stamp);
  Post& it = own_->posts[slot];
  if (loan.key != 0) std::memcpy(it.data.data(), &loan.length, sizeof loan.length);
  it.length = length;
  it.loan_key = loan.key;
  it.place = loan.place;
  it.failure = failure;
  it.offset = offset;
  announce(it.stamp, stamp);
}

inline std::optional<Piece> Segment::read(Schedule& schedule, int writer, std::size_t post) {
  const Area* area = peers_[writer].area;
  const Post& it = area->posts[slot_of(post)];
  const std::uint64_t stamp = first_stamp_ + post;
  if (spin(schedule, it.stamp, stamp) && it.stamp.load(std::memory_order_relaxed) == stamp &&
      it.failure == 0 && it.loan_key == 0) [[likely]] {
    return Piece{reinterpret_cast<const std::byte*>(area) + it.offset, it.length, it.place};
  }
  return read_slowly(schedule, writer, post);
}

/// Rounds up to whole cache lines.
constexpr std::size_t in_whole_lines(std::size_t bytes) { return (bytes + 63) & ~std::size_t{63}; }

}  // namespace tagwire::mpi
