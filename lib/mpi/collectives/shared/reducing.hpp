// Reductions in a segment, by built-in kernels. Operands are read where their ranks have put them.
#pragma once

#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/collectives/shared/fold.hpp"
#include "lib/mpi/collectives/shared/node_team.hpp"

namespace tagwire::mpi {

/// For short data, and barriers. At each level, a few neighbouring runs of ranks post their totals
/// and become one run. Without a root, every rank works out the total of its run.
class TreeStage final : public SegmentStage<TreeStage> {
 public:
  static constexpr std::size_t max_bytes = 8 << 10;

  /// `root` may be every_rank.
  TreeStage(const Operation& operation, const Elements& mine, const Elements& result, int root)
      : operation_(operation), mine_(mine), result_(result), root_(root) {}

  void start(Schedule& schedule);
  bool advance(Schedule& schedule);

 private:
  /// The ranks whose posts meet at a level.
  struct Meeting {
    int first;  ///< What the others count from: a rank, or a player of recursive doubling.
    int count;
    int own;  ///< Our place among them.
  };

  [[nodiscard]] Meeting meeting() const;
  [[nodiscard]] int writer_at(const Meeting& meeting, int place) const;
  [[nodiscard]] int leader_of(int first, int ranks) const;

  Operation operation_;
  Elements mine_;
  Elements result_;
  int root_;

  int radix_ = 0;
  int level_ = 0;
  int width_ = 0;  ///< Of the runs that meet at this level.
  const std::byte* total_ = nullptr;
  bool posted_ = false;
  int operands_read_ = 0;
};

/// For long data. Each rank reduces one part, piece by piece, and posts that for those who want it.
class PartitionStage final : public SegmentStage<PartitionStage> {
 public:
  /// As a root, for a reduce-scatter.
  static constexpr int part_owners = -2;

  /// `root` may also be every_rank. `result` is the whole of it, or else this rank's part.
  PartitionStage(const Operation& operation, Grouping grouping, const Parts& input,
                 const Elements& result, int root)
      : operation_(operation), grouping_(grouping), input_(input), result_(result), root_(root) {}

  void start(Schedule& schedule);
  bool advance(Schedule& schedule);

 private:
  enum class Phase : std::uint8_t { write_operands, read_results, read_operands, write_result };

  [[nodiscard]] bool gets_all() const { return root_ == every_rank || root_ == segment().rank(); }
  [[nodiscard]] Elements piece_of(const Elements& part, std::size_t piece) const;
  /// Where a piece of the input has its result.
  [[nodiscard]] Elements result_of(const Elements& operand) const;
  [[nodiscard]] std::ptrdiff_t offset_of(const Elements& operand) const {
    return operand.base() - whole_.base();
  }
  bool write_operands(Schedule& schedule, std::size_t piece);
  bool read_operands(Schedule& schedule, std::size_t piece);
  bool write_result(Schedule& schedule, std::size_t piece);
  bool read_results(Schedule& schedule, std::size_t piece);

  Operation operation_;
  Grouping grouping_;
  Parts input_;
  Elements result_;
  int root_;

  Elements whole_;
  Loan input_loan_;
  Loan result_loan_;
  std::size_t piece_count_ = 0;  ///< Of elements.
  std::size_t stride_ = 0;       ///< Between the operands in a post.
  std::size_t pieces_ = 0;
  std::size_t round_ = 0;
  Phase phase_ = Phase::write_operands;
  int writers_read_ = 0;
};

}  // namespace tagwire::mpi
