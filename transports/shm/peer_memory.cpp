#include "transports/shm/peer_memory.hpp"

namespace tagwire::shm {

std::byte* PeerMemory::mapped(const RemoteBuffer& remote, std::size_t length) {
  if (remote.key == 0) return nullptr;
  if (!heap_) heap_.open(open_memfd(address_.pid, address_.heap));
  return heap_.reach(remote.key, length);
}

bool PeerMemory::may_copy(Direction direction, const RemoteBuffer& remote, std::size_t length) {
  return mapped(remote, length) != nullptr || may_call_kernel(direction);
}

bool PeerMemory::copy(Direction direction, std::uint64_t local, const RemoteBuffer& remote,
                      std::size_t length) {
  std::byte* there = mapped(remote, length);
  if (there == nullptr) return copy_by_kernel(direction, local, remote.address, length);
  auto* here = reinterpret_cast<std::byte*>(local);
  direction == Direction::pull ? copy_bytes(here, there, length) : copy_bytes(there, here, length);
  counters_.add(Count::shm_mapped_copies);
  return true;
}

// A pid may belong to another namespace, or have passed to another process since we last looked.
bool PeerMemory::may_call_kernel(Direction direction) {
  if (copy_refused_.at(static_cast<std::size_t>(direction))) return false;
  const Instant now = coarse_now();
  if (now == pid_checked_) return true;
  std::uint64_t secret = 0;
  if (!copy_by_kernel(Direction::pull, reinterpret_cast<std::uintptr_t>(&secret),
                      address_.secret_address, sizeof secret) ||
      secret != address_.secret) {
    copy_refused_ = {true, true};
    return false;
  }
  pid_checked_ = now;
  return true;
}

bool PeerMemory::copy_by_kernel(Direction direction, std::uint64_t local, std::uint64_t remote,
                                std::size_t length) {
  const MutableBytes here{reinterpret_cast<std::byte*>(local), length};
  if (KernelCopy{address_.pid, direction, here, remote}.run()) return true;
  // EFAULT is about this buffer only; device memory gives it, for one.
  if (errno != EFAULT) copy_refused_.at(static_cast<std::size_t>(direction)) = true;
  return false;
}

}  // namespace tagwire::shm
