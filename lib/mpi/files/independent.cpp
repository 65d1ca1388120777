// One rank's own transfer. A write touches the view's pieces only, while a read may sieve: fetch a
// stretch of the file whole, and pick the pieces from it.
#include "lib/mpi/files/transfers.hpp"

namespace tagwire::mpi {
namespace {

/// These two stay in a core's own cache.
constexpr std::size_t sieve_size = 256 << 10;
constexpr std::size_t stage_size = 512 << 10;
/// Copying this much costs about as much as a system call.
constexpr std::size_t widest_sieved_gap = 4 << 10;
constexpr std::size_t runs_at_a_time = 1024;

/// Between contiguous memory and a view that has gaps.
class PieceMover {
 public:
  PieceMover(const File& file, Direction direction) : file_(file), direction_(direction) {}

  Moved move(std::size_t position, MutableBytes memory) {
    const bool may_sieve = direction_ == Direction::read && file_.regular &&
                           file_.view.ascends_until(position + memory.size());
    std::size_t done = 0;
    while (done < memory.size()) {
      const bool sieves = may_sieve && list_window(position + done, memory.size() - done);
      if (!may_sieve)
        file_.view.list(position + done, memory.size() - done, runs(), runs_at_a_time);
      const MutableBytes part = memory.subspan(done, runs().back().before + runs().back().bytes());
      const Moved moved = sieves ? sieve(position + done, part) : move_each_piece(part);
      done += moved.bytes;
      if (moved.bytes < part.size()) return {done, moved.error};
    }
    return {done};
  }

 private:
  std::vector<Run>& runs() { return listed_.runs(); }

  /// Lists what one sieve could hold, and says whether it is worth sieving.
  bool list_window(std::size_t position, std::size_t most) {
    const View& view = file_.view;
    start_ = view.offset_of(position);
    const std::size_t bytes = std::min(most, view.position_of(start_ + sieve_size) - position);
    span_ = view.offset_of(position + bytes - 1) + 1 - start_;
    if (span_ == sieve_size && bytes == span_) {  // A long piece is read to its end.
      view.list(position, most, runs(), 1);
      return false;
    }
    view.list(position, bytes, runs());
    std::size_t pieces = 0;
    for (const Run& run : runs()) pieces += run.count;
    return span_ <= (pieces - 1) * widest_sieved_gap;
  }

  Moved sieve(std::size_t position, MutableBytes room) {
    if (!sieve_) sieve_ = std::make_unique_for_overwrite<std::byte[]>(sieve_size);
    const Moved read = transfer(file_.fd.get(), direction_, start_, {sieve_.get(), span_});
    if (read.bytes < span_)
      room = room.first(file_.view.position_of(start_ + read.bytes) - position);
    listed_.in(sieve_.get(), start_).pack(0, room);
    return {room.size(), read.error};
  }

  Moved move_each_piece(MutableBytes memory) {
    std::size_t done = 0;
    for (const Run& run : runs()) {
      for (std::size_t block = 0; block < run.count; ++block) {
        const Moved moved = transfer(file_.fd.get(), direction_, run.offset + block * run.stride,
                                     memory.subspan(done, run.length));
        done += moved.bytes;
        if (moved.bytes < run.length) return {done, moved.error};
      }
    }
    return {done};
  }

  const File& file_;
  Direction direction_;
  FileRuns listed_;
  std::size_t start_ = 0;  ///< Of the window, in the file.
  std::size_t span_ = 0;
  std::unique_ptr<std::byte[]> sieve_;
};

Moved move_contiguous(const File& file, Direction direction, std::size_t position,
                      MutableBytes memory) {
  if (!file.view.contiguous()) return PieceMover{file, direction}.move(position, memory);
  return transfer(file.fd.get(), direction, file.view.offset_of(position), memory);
}

}  // namespace

Moved transfer_in_pieces(const File& file, Direction direction, std::size_t position,
                         Elements data) {
  const std::size_t bytes = data.bytes();
  const bool writes = direction == Direction::write;
  if (data.contiguous()) return move_contiguous(file, direction, position, {data.data(), bytes});
  const auto stage = std::make_unique_for_overwrite<std::byte[]>(std::min(bytes, stage_size));
  std::size_t done = 0;
  while (done < bytes) {
    const MutableBytes part{stage.get(), std::min(bytes - done, stage_size)};
    if (writes) data.pack(done, part);
    const Moved moved = move_contiguous(file, direction, position + done, part);
    if (!writes) data.unpack(done, part.first(moved.bytes));
    done += moved.bytes;
    if (moved.bytes < part.size()) return {done, moved.error};
  }
  return {done};
}

}  // namespace tagwire::mpi
