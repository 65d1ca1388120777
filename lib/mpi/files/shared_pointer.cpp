#include "lib/mpi/files/shared_pointer.hpp"

#include <cstring>

namespace tagwire::mpi {

RegionKey SharedPointer::create(Queue& queue, bool alone) {
  constexpr std::size_t word = sizeof(std::uint64_t);
  block_ = allocate_block(alone ? word : least_mappable);
  std::memset(block_.get(), 0, word);
  region_ = Region{queue, block_.get(), word, Region::Progress::in_calls};
  return region_.key();
}

void SharedPointer::expect_independent_use() {
  if (!region_ || !distant_ranks_) return;
  std::call_once(serving_, [&] { region_.set_progress(Region::Progress::asynchronous); });
}

Status SharedPointer::update(AtomicOp op, std::uint64_t operand, std::uint64_t& previous) {
  const Errc error = remote_.accumulate(0, op, Element::uint64, &operand, 1, &previous);
  return error == Errc::ok ? remote_.flush() : Status{error, remote_.owner()};
}

}  // namespace tagwire::mpi
