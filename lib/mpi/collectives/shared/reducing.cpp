#include "lib/mpi/collectives/shared/reducing.hpp"

#include <algorithm>
#include <bit>

#include "lib/mpi/collectives/tree.hpp"

namespace tagwire::mpi {
namespace {

Elements placed_at(const std::byte* place, const Elements& model) {
  return {place, model.count(), model.type()};
}

std::size_t extent_of(const Elements& data) { return data.count() * data.type().extent; }

/// The gaps in a pair are not touched.
void store(Segment& segment, std::byte* room, const Elements& data) {
  if (!data.contiguous()) return copy(data, placed_at(room, data));
  segment.store(room, {data.base(), data.bytes()});
}

/// As Segment::read(), but fails unless the writer reduces `length` bytes too. After any failure it
/// waits for nothing, and gives no data.
std::optional<Piece> read_operand(Segment& segment, Schedule& schedule, int writer,
                                  std::size_t post, std::size_t length) {
  if (schedule.failure_code() != 0) return Piece{};
  const std::optional<Piece> piece = segment.read(schedule, writer, post);
  if (!piece || piece->data == nullptr || piece->length == length) return piece;
  schedule.spoil({Errc::truncated,
                  segment.queue_rank(writer),
                  {},
                  length,
                  piece->length > length ? piece->length : 0});
  return Piece{};
}

// A piece has two posts, which are read in this order.
std::size_t operands_post(std::size_t piece) { return 2 * piece; }
std::size_t result_post(std::size_t piece) { return 2 * piece + 1; }

}  // namespace

void TreeStage::start(Schedule& schedule) {
  // Where ranks take turns on the cores, each level costs a turn of every rank.
  radix_ = schedule.communicator().crowded() ? Segment::max_ranks : Segment::radix;
  level_ = 0;
  width_ = 1;
  total_ = mine_.base();
}

int TreeStage::leader_of(int first, int ranks) const {
  return root_ >= first && root_ < first + ranks ? root_ : first;
}

TreeStage::Meeting TreeStage::meeting() const {
  const int rank = segment().rank();
  const int size = segment().size();
  const int width_bits = std::countr_zero(static_cast<unsigned>(width_));
  const int span = width_ * radix_;
  if (root_ != every_rank) {
    const int first = rank & -span;
    return {first, ((std::min(span, size - first) - 1) >> width_bits) + 1,
            (rank - first) >> width_bits};
  }
  const Players players{size};
  const int player = players.player_of(rank);
  const int first = player & -span;
  const int count = std::min(span, players.count);
  if (level_ > 0) {
    return {first + (player & (width_ - 1)), count >> width_bits, (player - first) >> width_bits};
  }
  const int first_rank = players.first_rank_of(first);
  return {first_rank, players.first_rank_of(first + count) - first_rank, rank - first_rank};
}

int TreeStage::writer_at(const Meeting& meeting, int place) const {
  const int position = meeting.first + place * width_;
  if (level_ == 0) return position;
  if (root_ != every_rank) return leader_of(position, width_);
  return Players{segment().size()}.rank_of(position);
}

[[gnu::flatten]] bool TreeStage::advance(Schedule& schedule) {
  Segment& it = segment();
  const bool rooted = root_ != every_rank;
  const int reach = rooted ? it.size() : Players{it.size()}.count;
  for (; width_ < reach; width_ *= radix_, ++level_) {
    const int span = width_ * radix_;
    const bool leads = rooted && leader_of(it.rank() & -span, span) == it.rank();
    if (!leads && !posted_) {
      std::byte* room = it.claim(schedule, level_, extent_of(mine_));
      if (room == nullptr) return false;
      if (schedule.failure_code() == 0) store(it, room, placed_at(total_, mine_));
      it.publish(level_, mine_.bytes(), schedule.failure_code());
      if (rooted) return true;
      posted_ = true;
    }
    const Meeting here = meeting();
    for (int place = operands_read_; place < here.count && here.count > 2; ++place) {
      it.prefetch(writer_at(here, place), level_);
    }
    for (; operands_read_ < here.count; ++operands_read_) {
      if (operands_read_ == here.own) continue;
      const auto piece =
          read_operand(it, schedule, writer_at(here, operands_read_), level_, mine_.bytes());
      if (!piece) return false;
      it.operands()[operands_read_] = piece->data;
    }
    operands_read_ = 0;
    posted_ = false;
    if (here.count == 1 || mine_.count() == 0 || schedule.failure_code() != 0) continue;
    it.operands()[here.own] = total_;
    total_ = !rooted || root_ == it.rank() ? result_.base() : it.workspace();
    fold(operation_, rooted ? Grouping::tree : Grouping::recursive_doubling,
         it.operands().first(here.count), here.own, placed_at(total_, mine_),
         it.workspace() + max_bytes);
  }
  return true;
}

void PartitionStage::start(Schedule& /*schedule*/) {
  Segment& it = segment();
  std::size_t longest = 1;
  for (int rank = 0; rank < it.size(); ++rank) longest = std::max(longest, input_[rank].count());
  whole_ = input_.whole(it.size());
  piece_count_ = std::min(longest, it.part_piece() / whole_.type().extent);
  stride_ = in_whole_lines(piece_count_ * whole_.type().extent);
  pieces_ = (longest - 1) / piece_count_ + 1;
  // In place, a piece of the input is overwritten only after its one reader has reduced it.
  input_loan_ = it.lend(whole_, every_rank);
  const bool prefers_copies = input_loan_.key != 0 && input_loan_.copied();
  result_loan_ = root_ == every_rank && !prefers_copies ? it.lend(result_, every_rank) : Loan{};
  round_ = 0;
}

Elements PartitionStage::piece_of(const Elements& part, std::size_t piece) const {
  const std::size_t first = std::min(piece * piece_count_, part.count());
  return part.slice(first, std::min(piece_count_, part.count() - first));
}

Elements PartitionStage::result_of(const Elements& operand) const {
  return same_part_of(result_, operand, root_ == part_owners ? input_[segment().rank()] : whole_);
}

// A round works on three pieces, so that what it reads was posted some time ago.
bool PartitionStage::advance(Schedule& schedule) {
  for (; round_ < pieces_ + 2; ++round_) {
    const bool reduces = round_ >= 1 && round_ <= pieces_;
    switch (phase_) {
      case Phase::write_operands:
        if (round_ < pieces_ && !write_operands(schedule, round_)) return false;
        phase_ = Phase::read_results;
        [[fallthrough]];
      case Phase::read_results:
        if (round_ >= 2 && gets_all() && !read_results(schedule, round_ - 2)) return false;
        phase_ = Phase::read_operands;
        [[fallthrough]];
      case Phase::read_operands:
        if (reduces && !read_operands(schedule, round_ - 1)) return false;
        phase_ = Phase::write_result;
        [[fallthrough]];
      case Phase::write_result:
        if (reduces && !write_result(schedule, round_ - 1)) return false;
        phase_ = Phase::write_operands;
    }
    if (reduces) segment().has_read(operands_post(round_ - 1) + 1);
  }
  return true;
}

bool PartitionStage::write_operands(Schedule& schedule, std::size_t piece) {
  Segment& it = segment();
  std::byte* room =
      it.claim(schedule, operands_post(piece), (it.size() - 1) * stride_, input_loan_);
  if (room == nullptr) return false;
  for (int rank = 0; rank < it.size() && input_loan_.copied(); ++rank) {
    if (rank == it.rank()) continue;
    store(it, std::exchange(room, room + stride_), piece_of(input_[rank], piece));
  }
  it.publish(operands_post(piece), whole_.bytes(), schedule.failure_code(), input_loan_);
  return true;
}

bool PartitionStage::read_operands(Schedule& schedule, std::size_t piece) {
  Segment& it = segment();
  const Elements own = piece_of(input_[it.rank()], piece);
  it.operands()[it.rank()] = own.base();
  for (int rank = writers_read_; rank < it.size(); ++rank) it.prefetch(rank, operands_post(piece));
  for (; writers_read_ < it.size(); ++writers_read_) {
    const int writer = writers_read_;
    if (writer == it.rank()) continue;
    const auto found = read_operand(it, schedule, writer, operands_post(piece), whole_.bytes());
    if (!found) return false;
    if (found->data == nullptr) continue;
    const int before = it.rank() < writer ? it.rank() : it.rank() - 1;
    it.operands()[writer] =
        found->data + (found->place == Place::loan ? offset_of(own) : before * stride_);
  }
  writers_read_ = 0;
  return true;
}

bool PartitionStage::write_result(Schedule& schedule, std::size_t piece) {
  Segment& it = segment();
  const Elements own = piece_of(input_[it.rank()], piece);
  const bool keeps = root_ == part_owners || gets_all();
  const bool posts = root_ != part_owners && root_ != it.rank();
  std::byte* room =
      posts ? it.claim(schedule, result_post(piece), extent_of(own), result_loan_) : nullptr;
  if (posts && room == nullptr) return false;
  if (schedule.failure_code() == 0) {
    const Elements total = keeps ? result_of(own) : placed_at(room, own);
    const int first = grouping_ == Grouping::chain ? root_ : 0;
    const std::span operands = it.operands();
    std::rotate(operands.begin(), operands.begin() + first, operands.end());
    fold(operation_, grouping_, operands, it.rank() - first + (it.rank() < first ? it.size() : 0),
         total, it.workspace());
    if (keeps && posts && result_loan_.copied()) store(it, room, total);
  }
  if (posts) it.publish(result_post(piece), whole_.bytes(), schedule.failure_code(), result_loan_);
  return true;
}

bool PartitionStage::read_results(Schedule& schedule, std::size_t piece) {
  Segment& it = segment();
  for (; writers_read_ < it.size() - 1; ++writers_read_) {
    const int writer = (it.rank() + 1 + writers_read_) % it.size();
    const auto found = read_operand(it, schedule, writer, result_post(piece), whole_.bytes());
    if (!found) return false;
    if (found->data == nullptr) continue;
    const Elements operand = piece_of(input_[writer], piece);
    copy(placed_at(found->data + (found->place == Place::loan ? offset_of(operand) : 0), operand),
         result_of(operand));
  }
  writers_read_ = 0;
  return true;
}

}  // namespace tagwire::mpi
