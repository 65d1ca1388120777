#include "lib/mpi/collectives/shared/moves.hpp"

#include <bit>

namespace tagwire::mpi {
namespace {

/// Up to here, a message is two copies too.
constexpr std::size_t max_never_sent = 32 << 10;

/// Short parts lie side by side, so that they may fit in the post itself.
std::size_t stride_of(std::size_t bytes) { return bytes < 64 ? bytes : in_whole_lines(bytes); }

/// Of the piece at `offset`, if `length` bytes are cut into pieces of 2^`bits`.
std::size_t piece_length(std::size_t length, std::size_t offset, int bits) {
  return offset < length ? std::min(length - offset, std::size_t{1} << bits) : 0;
}

void pack_piece(Segment& segment, Elements part, std::size_t offset, MutableBytes room) {
  if (!part.contiguous()) return part.pack(offset, room);
  segment.store(room.data(), {part.data() + offset, room.size()});
}

void unpack_piece(Elements part, std::size_t offset, Bytes from) {
  if (!part.contiguous()) return part.unpack(offset, from);
  copy_bytes(part.data() + offset, from.data(), from.size());
}

void check_room(Schedule& schedule, Rank writer, std::size_t length, std::size_t room) {
  if (length > room) schedule.spoil({Errc::truncated, writer, {}, room, length});
}

}  // namespace

Elements MoveStage::part_for(int reader) const {
  if (!route_.scattered) return outgoing_;
  return outgoing_.slice(reader * outgoing_.count(), outgoing_.count());
}

std::size_t MoveStage::pieces_in(std::size_t length) const {
  return length == 0 ? 1 : ((length - 1) >> piece_bits_) + 1;
}

void MoveStage::start(Schedule& schedule) {
  const int rank = segment().rank();
  const int size = segment().size();
  const bool is_writer = route_.writer == every_rank || route_.writer == rank;
  const bool is_reader = route_.reader == every_rank || route_.reader == rank;
  piece_bits_ = std::countr_zero(route_.scattered ? segment().part_piece() : Segment::max_piece);
  failure_ = schedule.failure_code();
  rounds_ = is_writer ? pieces_in(outgoing_.bytes()) : 1;
  posts_ = is_writer && route_.reader != rank ? rounds_ : 0;
  writers_ = !is_reader || route_.writer == rank ? 0 : route_.writer == every_rank ? size - 1 : 1;
  written_ = round_ = 0;
  const bool is_bcast = route_.writer != every_rank && !route_.scattered;
  keeps_own_ = is_writer && is_reader && !is_bcast && !same_memory(part_for(rank), incoming_[rank]);
  const bool overwritten = route_.scattered && route_.writer == every_rank && !keeps_own_;
  loan_ = posts_ > 0 && !overwritten && failure_ == 0 ? choose_loan() : Loan{};
  if (loan_.place == Place::message) posts_ = 1;
}

// For a part with one reader, a message is quicker in two cases. If its data is unchanged, the
// kernel's one copy finds it in the reader's cache. If it is mapped and nothing comes back, the
// sender has time to do half of the copy.
Loan MoveStage::choose_loan() const {
  const int size = segment().size();
  const Elements whole = outgoing_.slice(0, (route_.scattered ? size : 1) * outgoing_.count());
  const Loan loan = segment().lend(whole, route_.reader);
  const bool one_reader = route_.scattered || route_.reader != every_rank || size == 2;
  if (outgoing_.bytes() <= max_never_sent || !one_reader || !whole.contiguous()) return loan;
  const bool one_way = route_.writer != route_.reader;
  const bool send = loan.key != 0 ? one_way && !loan.copied()
                                  : segment().is_unchanged({whole.data(), whole.bytes()});
  return send ? Loan{.place = Place::message} : loan;
}

[[gnu::noinline]] void MoveStage::send_parts(Schedule& schedule) {
  for (int reader = 0; reader < segment().size(); ++reader) {
    if (reader == segment().rank() || (route_.reader != every_rank && reader != route_.reader)) {
      continue;
    }
    segment().transfers()[reader].send = schedule.queue().isend(
        segment().queue_rank(reader), schedule.label(), part_for(reader).send_buffer());
  }
  has_messages_ = true;
}

[[gnu::noinline]] void MoveStage::receive_part(Schedule& schedule, int writer) {
  Segment::Transfer& transfer = segment().transfers()[writer];
  transfer.room = incoming_[writer];
  transfer.receive = schedule.queue().irecv(segment().queue_rank(writer),
                                            {schedule.label().tag, schedule.label().context},
                                            transfer.room.recv_buffer());
  has_messages_ = true;
}

// The schedule gets them only now, since it would wait for them before any post.
bool MoveStage::await_messages(Schedule& schedule) {
  if (std::exchange(has_messages_, false)) {
    segment().has_read_all();
    segment().hand_over_transfers(schedule);
  }
  return !schedule.has_transfers();
}

[[gnu::flatten]] bool MoveStage::advance(Schedule& schedule) {
  const int size = segment().size();
  // So that not all start with the same one.
  const auto writer_at = [&](int step) {
    const int next = segment().rank() + 1 + step;
    return route_.writer != every_rank ? route_.writer : next < size ? next : next - size;
  };
  for (; round_ < rounds_; ++round_) {
    for (; written_ < posts_ && written_ <= round_ + 1; ++written_) {
      if (!write(schedule, written_)) return false;
    }
    if (!std::exchange(round_begun_, true)) {
      if (keeps_own_) keep_own(schedule);
      for (int step = 1; step < writers_; ++step) segment().prefetch(writer_at(step), round_);
    }
    for (; writers_read_ < writers_; ++writers_read_) {
      if (!read(schedule, writer_at(writers_read_))) return false;
    }
    writers_read_ = 0;
    round_begun_ = false;
    if (round_ + 1 < rounds_) segment().has_read(round_ + 1);
  }
  return await_messages(schedule);
}

bool MoveStage::write(Schedule& schedule, std::size_t post) {
  const std::size_t offset = post << piece_bits_;
  const std::size_t bytes = piece_length(outgoing_.bytes(), offset, piece_bits_);
  const int parts = route_.scattered ? segment().size() - 1 : 1;
  std::byte* room = segment().claim(schedule, post, parts * stride_of(bytes), loan_);
  if (room == nullptr) return false;
  for (int part = 0; part < parts && loan_.copied() && failure_ == 0; ++part) {
    const int reader = part < segment().rank() ? part : part + 1;
    pack_piece(segment(), part_for(reader), offset, {room + part * stride_of(bytes), bytes});
  }
  segment().publish(post, outgoing_.bytes(), failure_, loan_);
  if (loan_.place == Place::message) send_parts(schedule);
  return true;
}

// Piece by piece where that is easy, since each has just been in the cache.
void MoveStage::keep_own(Schedule& schedule) {
  const Elements from = part_for(segment().rank());
  const Elements to = incoming_[segment().rank()];
  check_room(schedule, segment().queue_rank(segment().rank()), from.bytes(), to.bytes());
  if (!from.contiguous()) {
    keeps_own_ = false;
    return copy(from, to);
  }
  const std::size_t offset = round_ << piece_bits_;
  const std::size_t bytes = piece_length(std::min(from.bytes(), to.bytes()), offset, piece_bits_);
  if (bytes > 0) unpack_piece(to, offset, {from.data() + offset, bytes});
}

bool MoveStage::read(Schedule& schedule, int writer) {
  const std::size_t offset = round_ << piece_bits_;
  std::size_t& length = segment().lengths()[writer];
  if (round_ > 0 && offset >= length) return true;
  const std::optional<Piece> piece = segment().read(schedule, writer, round_);
  if (!piece) return false;
  const bool sent = piece->place == Place::message;
  length = sent ? 0 : piece->length;
  if (sent) receive_part(schedule, writer);
  if (sent || piece->data == nullptr) return true;
  rounds_ = std::max(rounds_, pieces_in(length));
  const Elements room = incoming_[writer];
  check_room(schedule, segment().queue_rank(writer), length, room.bytes());

  const int rank = segment().rank();
  const bool in_place = piece->place == Place::loan;
  const int parts_before = !route_.scattered ? 0 : in_place || rank < writer ? rank : rank - 1;
  const std::size_t start =
      in_place ? parts_before * length + offset
               : parts_before * stride_of(piece_length(length, offset, piece_bits_));
  const std::size_t bytes = piece_length(std::min(length, room.bytes()), offset, piece_bits_);
  if (bytes > 0) unpack_piece(room, offset, {piece->data + start, bytes});
  return true;
}

}  // namespace tagwire::mpi
