#include "lib/mpi/collectives/shared/fold.hpp"

#include <bit>

#include "lib/mpi/collectives/shared/segment.hpp"

namespace tagwire::mpi {
namespace {

struct Folding {
  /// How many of `count` operands from the start of a bracket go to its left side.
  [[nodiscard]] std::size_t left_of(std::size_t count) const {
    if (grouping == Grouping::tree) return std::bit_floor(count - 1);
    if (grouping == Grouping::chain) return 1;
    if (grouping == Grouping::direct) return count == all && own + 1 < all ? own + 1 : 1;
    const std::size_t half = std::bit_floor(count) / 2;
    return half + std::min(count - 2 * half, half);
  }

  [[nodiscard]] Elements at(const std::byte* place) const {
    return {place, result.count(), result.type()};
  }

  /// Returns where the value is: in `target`, unless there is only one operand.
  const std::byte* reduce(std::span<const std::byte*> operands, std::byte* target,
                          std::byte* spare) const {
    if (operands.size() == 1) return operands[0];
    const std::size_t split = left_of(operands.size());
    const std::byte* right = reduce(operands.subspan(split), target, spare);
    const std::byte* left = reduce(operands.first(split), spare, spare + room);
    operation(left, right, at(target));
    return target;
  }

  const Operation& operation;
  Grouping grouping;
  std::size_t all;
  std::size_t own;
  const Elements& result;
  std::size_t room;
};

}  // namespace

void fold(const Operation& operation, Grouping grouping, std::span<const std::byte*> operands,
          int own, const Elements& result, std::byte* spare) {
  if (result.count() == 0) return;
  if (operands.size() == 2) return operation(operands[0], operands[1], result);
  const Folding folding{operation,       grouping,
                        operands.size(), static_cast<std::size_t>(own),
                        result,          in_whole_lines(result.count() * result.type().extent)};
  if (operands[own] == result.base()) {
    copy(result, folding.at(spare));
    operands[own] = std::exchange(spare, spare + folding.room);
  }
  folding.reduce(operands, result.base(), spare);
}

}  // namespace tagwire::mpi
