#include "lib/mpi/collectives/shared/segment.hpp"

#include <bit>

namespace tagwire::mpi {
namespace {

/// A multiple of any size of page.
constexpr std::size_t area_alignment = 64 << 10;
constexpr std::size_t before_buffers = 24 << 10;
/// Set in the count of the ranks that have joined, once that is final.
constexpr std::uint64_t closed_to_joining = std::uint64_t{1} << 63;

}  // namespace

Segment::Segment(const detail::NodeAccess& node, std::span<const Rank> members, int rank)
    : node_(node),
      members_(members),
      rank_(rank),
      size_(static_cast<int>(members.size())),
      buffer_size_(std::clamp<std::size_t>(members.size() * 8 << 10, 64 << 10, 256 << 10)),
      part_piece_(std::min(max_part_piece, std::bit_floor(buffer_size_ / (size_ - 1)))),
      slots_per_ticket_(std::max<std::size_t>(2, (std::bit_width(members.size() - 1) + 1) / 2)),
      peers_(size_),
      operands_(size_),
      lengths_(size_),
      transfers_(size_),
      workspace_(std::make_unique_for_overwrite<std::byte[]>((std::bit_width(members.size()) + 2) *
                                                             max_part_piece)) {
  static_assert(sizeof(Area) <= before_buffers && before_buffers <= area_alignment);
}

std::size_t Segment::area_offset(int rank) const {
  const std::size_t each = (buffers * buffer_size_ / area_alignment + 2) * area_alignment;
  return area_alignment + rank * each;
}

std::atomic<std::uint64_t>& Segment::joined() const {
  return *reinterpret_cast<std::atomic<std::uint64_t>*>(region_.data());
}

void Segment::join() {
  for (int rank = 0; rank < size_; ++rank) {
    peers_[rank].area = reinterpret_cast<Area*>(region_.data() + area_offset(rank));
  }
  region_.keep_near(area_offset(rank_), area_offset(rank_ + 1) - area_offset(rank_));
  own_ = peers_[rank_].area;
  own_->heap = detail::PeerHeap::own_handle();
  std::uint64_t count = joined().load();
  while (count < closed_to_joining && !joined().compare_exchange_weak(count, count + 1)) continue;
}

bool Segment::settle() {
  region_.close_handle();
  return (joined().fetch_or(closed_to_joining) & ~closed_to_joining) == members_.size();
}

bool Segment::note_failed_wait(Schedule& schedule, const Status& waited) {
  if (waited.error != Errc::revoked) {
    peers_[awaited_].loss = waited;
    return true;
  }
  abandoned().store(1);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  schedule.spoil(waited);
  hand_over_transfers(schedule);
  return false;
}

// A lender that has left may have changed its buffer while this rank was reading that.
void Segment::check_loans(Schedule& schedule) {
  has_borrowed_ = false;
  std::atomic_thread_fence(std::memory_order_acquire);
  if (abandoned().load(std::memory_order_relaxed) != 0) schedule.revoke();
}

void Segment::hand_over_transfers(Schedule& schedule) {
  for (Transfer& transfer : transfers_) {
    if (transfer.send) schedule.adopt(std::move(transfer.send), false);
    if (transfer.receive) schedule.adopt(std::move(transfer.receive), true);
  }
}

bool Segment::await(Schedule& schedule, int writer, const std::atomic<std::uint64_t>& word,
                    std::uint64_t least) {
  const WordCondition condition{&word, least, &peers_[writer].area->sleepers};
  if (condition.holds() || !peers_[writer].loss.ok()) return true;
  awaited_ = writer;
  schedule.wait_for(node_.watch(members_[writer], schedule.label(), condition));
  return false;
}

bool Segment::await_readers(Schedule& schedule, std::uint64_t stamp) {
  for (const Peer& peer : peers_) __builtin_prefetch(&peer.area->read_below);
  std::uint64_t least = UINT64_MAX;
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_ || !peers_[rank].loss.ok()) continue;
    const std::atomic<std::uint64_t>& read_below = peers_[rank].area->read_below;
    if (!spin(schedule, read_below, stamp + 1) && !await(schedule, rank, read_below, stamp + 1))
      return false;
    least = std::min(least, read_below.load(std::memory_order_acquire));
  }
  all_read_below_ = least;
  return true;
}

// Between cores that share no cache, the program's next write would have to take each line of a
// loan back from its readers. An occasional copy keeps the choice of stores up to date.
bool Segment::copying_is_quicker() {
  constexpr unsigned loans_per_trial = 16;
  return stores_.non_temporal() || (chooses_stores() && ++fresh_loans_ % loans_per_trial == 0);
}

Loan Segment::lend(Bytes buffer, int reader) {
  Loan loan{detail::PeerHeap::own_key(buffer), buffer.size()};
  if (loan.key == 0 || (!is_unchanged(buffer) && copying_is_quicker())) return loan;
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_ || (reader != every_rank && rank != reader)) continue;
    if (peers_[rank].area->mapped_below[rank_].load() < loan.key + loan.length) return loan;
  }
  loan.place = Place::loan;
  return loan;
}

std::byte* Segment::claim_buffer(Schedule& schedule, std::size_t post, std::size_t bytes) {
  if (buffer_used_ + bytes > buffer_size_) {
    const std::size_t next = (buffer_ + 1) % buffers;
    if (!all_have_read(schedule, buffer_stamps_[next])) return nullptr;
    buffer_ = next;
    buffer_used_ = 0;
  }
  buffer_stamps_[buffer_] = std::max(buffer_stamps_[buffer_], first_stamp_ + post);
  const std::size_t offset = std::exchange(buffer_used_, buffer_used_ + in_whole_lines(bytes));
  return reinterpret_cast<std::byte*>(own_) + before_buffers + buffer_ * buffer_size_ + offset;
}

std::optional<Piece> Segment::read_slowly(Schedule& schedule, int writer, std::size_t post) {
  const Peer& peer = peers_[writer];
  const Post& it = peer.area->posts[slot_of(post)];
  const std::uint64_t stamp = first_stamp_ + post;
  if (!await(schedule, writer, it.stamp, stamp)) return std::nullopt;
  if (it.stamp.load(std::memory_order_acquire) != stamp) [[unlikely]] {
    // If it is not lost, it has gone on without this post, so its call was not the same as ours.
    schedule.spoil(peer.loss.ok() ? Status{Errc::truncated, members_[writer]} : peer.loss);
    return Piece{};
  }
  if (it.failure != 0) [[unlikely]] {
    schedule.spoil(it.failure);
    return Piece{};
  }
  if (it.loan_key != 0) {
    const std::byte* loan = map_loan(writer, it);
    has_borrowed_ |= it.place == Place::loan;
    if (it.place == Place::loan) return Piece{loan, it.length, it.place};
  }
  return Piece{reinterpret_cast<const std::byte*>(peer.area) + it.offset, it.length, it.place};
}

const std::byte* Segment::map_loan(int writer, const Post& post) {
  std::size_t length = 0;
  std::memcpy(&length, post.data.data(), sizeof length);
  Peer& peer = peers_[writer];
  const std::byte* start = peer.heap.reach(peer.area->heap, post.loan_key, length);
  std::atomic<std::uint64_t>& mapped_below = own_->mapped_below[writer];
  if (start != nullptr && mapped_below < post.loan_key + length) {
    mapped_below = post.loan_key + length;
  }
  if (post.place == Place::loan) node_.count(Count::collective_mapped_reads);
  return start;
}

}  // namespace tagwire::mpi
