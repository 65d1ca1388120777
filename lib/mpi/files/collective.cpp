// Whether a collective read or write gains from two phases. All ranks come to the same answer.
#include <algorithm>

#include "lib/mpi/files/transfers.hpp"

namespace tagwire::mpi {
namespace {

/// In one node's page cache, a system call for a piece this long costs less than passing it on.
constexpr std::size_t long_piece_on_one_node = 16 << 10;
/// There two phases copy each byte three times, so a read may as well sieve it from so many.
constexpr std::size_t most_sieved_per_byte = 2;

/// What a rank tells the others at the start of a call.
struct Intent {
  std::uint64_t low = UINT64_MAX;  ///< The offsets that it accesses, if any.
  std::uint64_t high = 0;
  std::uint64_t mean_piece = UINT64_MAX;  ///< If it could gain from two phases.
  std::uint64_t file_size = 0;
  std::uint64_t stays_independent = 0;
};

Intent intent_of(const File& file, Direction direction, std::size_t position, std::size_t bytes) {
  Intent mine;
  const bool usable =
      file.regular && file.view.ascends_until(position + bytes) &&
      (direction == Direction::write || find_size(file.fd.get(), mine.file_size) == 0);
  mine.stays_independent = usable || (bytes == 0 && file.regular) ? 0 : 1;
  if (!usable || bytes == 0) return mine;
  mine.low = file.view.offset_of(position);
  mine.high = file.view.offset_of(position + bytes - 1) + 1;
  const bool sieves = direction == Direction::read && file.communicator->within_one_node();
  if ((mine.high - mine.low) / (sieves ? most_sieved_per_byte : 1) > bytes)
    mine.mean_piece = file.view.mean_piece();
  return mine;
}

bool worth_two_phases(const File& file, std::vector<Intent>& intents) {
  std::ranges::sort(intents, {}, &Intent::low);
  bool interleaved = false;
  std::uint64_t reached = 0;
  std::uint64_t shortest = UINT64_MAX;
  for (const Intent& it : intents) {
    if (it.stays_independent != 0) return false;
    interleaved |= it.low < reached;
    reached = std::max(reached, it.high);
    shortest = std::min(shortest, it.mean_piece);
  }
  const std::size_t long_piece = file.communicator->within_one_node()
                                     ? long_piece_on_one_node
                                     : std::max(long_piece_on_one_node, file.hints.cb_buffer_size);
  return interleaved && shortest < long_piece;
}

}  // namespace

std::optional<Moved> transfer_collectively(FileCall& call, Direction direction,
                                           std::size_t position, const Elements& data) {
  File& file = call.file();
  if (!file.any_view_has_gaps || file.atomic || file.datarep != nullptr ||
      file.hints.collective_buffering == 0 || file.communicator->size() == 1) {
    return std::nullopt;
  }
  ++file.collective_accesses;
  std::size_t bytes = data.bytes();
  std::vector<Intent> intents = call.gather(intent_of(file, direction, position, bytes));
  if (call.lost_rank().ok() && !worth_two_phases(file, intents)) return std::nullopt;
  if (direction == Direction::read) {
    const std::size_t size = std::ranges::max(intents, {}, &Intent::file_size).file_size;
    bytes = std::clamp(file.view.position_of(size), position, position + bytes) - position;
  }
  return transfer_in_two_phases(call, direction, position, data, bytes);
}

}  // namespace tagwire::mpi
