#include "tagwire/region.hpp"

#include <array>

#include "lib/protocol/remote/gpu_memory.hpp"
#include "lib/runtime/queue_impl.hpp"

namespace tagwire {
namespace {

using detail::Target;
using protocol::Accumulation;
using protocol::Extent;
using protocol::Kind;

/// A program may wait for a peer by flushing in a loop, so one in so many flushes polls the queue.
constexpr unsigned flushes_per_poll = 128;

template <class Owned>
Queue::Impl& queue_of(const Owned& owned) {
  return *static_cast<Queue::Impl*>(owned.owner);
}

detail::LocalRegion* add_region(Queue::Impl& impl, std::uint64_t base, std::uint64_t size) {
  const QueueLock::Scope lock{impl.waiter.lock};
  detail::LocalRegion& region = impl.engine.regions().add(base, size);
  region.owner = &impl;
  return &region;
}

[[gnu::always_inline]] inline Errc check_access(const Target* target, const Extent& extent,
                                                bool has_buffers) {
  if (target == nullptr || (!has_buffers && extent.length > 0)) [[unlikely]]
    return Errc::bad_argument;
  return extent.is_within(target->region.size) ? Errc::ok : Errc::out_of_range;
}

protocol::LockedMemory mapped_at(const Target& target, std::uint64_t offset) {
  return {target.locks, target.mapped + offset, target.region.base + offset};
}

/// The region is mapped, and the buffers are the host's.
[[gnu::always_inline]] inline Errc apply_mapped(const Target& target,
                                                const protocol::RegionAccess& access) {
  const auto [offset, length] = access.extent;
  std::byte* there = target.mapped + offset;
  if (access.kind == Kind::put) {
    copy_bytes(there, access.data, length);
  } else if (access.kind == Kind::get) {
    copy_bytes(access.result, there, length);
  } else if (const Accumulation* accumulation = access.accumulation) {
    accumulation->apply(mapped_at(target, offset), access.data, access.result,
                        accumulation->count_in(length));
  } else {
    const protocol::RangeLocks::Hold hold{target.locks, target.region.base + offset};
    protocol::compare_swap(there, {access.data, 2 * length}, access.result);
  }
  return Errc::ok;
}

Errc count_failure(const Target& target, Errc error) {
  if (error != Errc::gpu) return error;
  Queue::Impl& impl = queue_of(target);
  const QueueLock::Scope lock{impl.waiter.lock};
  impl.engine.counters().add(Count::gpu_failures);
  return error;
}

/// The region is mapped, and the buffers may be on a GPU.
[[gnu::noinline]] Errc apply_anywhere(const Target& target, protocol::RegionAccess access) {
  protocol::Mirror mirror{access};
  if (!mirror.is_needed()) return apply_mapped(target, access);
  if (access.is_copy())
    return gpu::status_of(mirror.copy_directly(target.mapped + access.extent.offset)).error;
  if (const Status loaded = mirror.load(access); !loaded.ok()) return loaded.error;
  apply_mapped(target, access);
  return mirror.store().error;
}

/// For a target that is not `direct`.
[[gnu::noinline]] Errc start_access(Target& target, const protocol::RegionAccess& access) {
  if (access.extent.length > protocol::Access::max_length) return Errc::bad_argument;
  if (access.extent.length == 0) return Errc::ok;
  if (target.mapped != nullptr) return count_failure(target, apply_anywhere(target, access));
  Queue::Impl& impl = queue_of(target);
  const QueueLock::Scope lock{impl.waiter.lock};
  protocol::Requester& requester = impl.engine.requester();
  gpu::driver != nullptr ? requester.start_anywhere(target, access)
                         : requester.start(target, access);
  return Errc::ok;
}

/// The same for a compare-and-swap, whose operands are joined here.
[[gnu::noinline]] Errc start_compare_swap(Target& target, const Extent& extent,
                                          const void* expected, const void* desired,
                                          std::byte* previous) {
  std::array<std::byte, 2 * protocol::max_compared> operands;
  const std::size_t size = extent.length;
  const auto fetch = [&](const void* operand, std::byte* to) {
    if (gpu::holds(operand)) return gpu::Payload{operand, size}.read(0, {to, size}) == 0;
    copy_bytes(to, static_cast<const std::byte*>(operand), size);
    return true;
  };
  if (!fetch(expected, operands.data()) || !fetch(desired, operands.data() + size))
    return count_failure(target, Errc::gpu);
  return start_access(target, {Kind::compare_swap, extent, operands.data(), previous});
}

[[gnu::noinline]] void poll_for_flush(const Target& target) {
  Queue::Impl& impl = queue_of(target);
  const QueueLock::Scope lock{impl.waiter.lock};
  impl.waiter.poll();
}

/// Ends a flush that has nothing to wait for.
[[gnu::always_inline]] inline Status flush_idle(Target& target) {
  const unsigned flushes = target.idle_flushes.load(std::memory_order_relaxed) + 1;
  target.idle_flushes.store(flushes, std::memory_order_relaxed);
  if (flushes % flushes_per_poll == 0) [[unlikely]]
    poll_for_flush(target);
  const Errc failure = target.owner_failure.load(std::memory_order_relaxed);
  return failure == Errc::ok ? Status{} : Status{failure, target.channel.peer.rank};
}

[[gnu::noinline]] Status flush_unmapped(Target& target, bool remotely) {
  Queue::Impl& impl = queue_of(target);
  {
    const QueueLock::Scope lock{impl.waiter.lock};
    if (!protocol::Requester::is_flushed(target, remotely)) {
      protocol::Operation& request = impl.engine.requester().flush(target, remotely);
      impl.waiter.wait([&] { return request.done.load(std::memory_order_relaxed); }, forever);
      const Status status = request.status;
      impl.engine.operations().release(request);
      return status;
    }
  }
  return flush_idle(target);
}

[[gnu::always_inline]] inline Status flush_target(Target* target, bool remotely) {
  if (target == nullptr) [[unlikely]]
    return {Errc::bad_argument};
  // Our stores must be visible before our next loads are made.
  if (remotely) std::atomic_thread_fence(std::memory_order_seq_cst);
  return target->mapped != nullptr ? flush_idle(*target) : flush_unmapped(*target, remotely);
}

Request begin_flush(Target* target, bool remotely) {
  if (target == nullptr) return {};
  if (target->mapped != nullptr && flush_target(target, remotely).ok()) {
    return Request::from_raw(&detail::sent_at_once);
  }
  Queue::Impl& impl = queue_of(*target);
  const QueueLock::Scope lock{impl.waiter.lock};
  return Request::from_raw(&impl.engine.requester().flush(*target, remotely));
}

}  // namespace

// It delegates, so that the destructor removes the region if no thread can be started.
Region::Region(Queue& queue, void* base, std::size_t size, Progress progress) : Region() {
  const auto start = reinterpret_cast<std::uintptr_t>(base);
  if ((base == nullptr && size > 0) || size >= UINTPTR_MAX - start) {
    throw Error(Errc::bad_argument, "the region is null, or passes the end of the address space");
  }
  region_ = add_region(*queue.impl_, start, size);
  set_progress(progress);
}

Region Region::dynamic(Queue& queue) {
  Region region;
  region.region_ = add_region(*queue.impl_, 0, protocol::RegionDescriptor::dynamic_size);
  region.set_progress(Progress::asynchronous);
  return region;
}

Region::~Region() {
  if (region_ == nullptr || !queue_of(*region_).owned_by_this_process()) return;
  Queue::Impl& impl = queue_of(*region_);
  const QueueLock::Scope lock{impl.waiter.lock};
  impl.engine.regions().remove(*region_);
}

RegionKey Region::key() const {
  return region_ != nullptr ? queue_of(*region_).engine.key_of(*region_) : RegionKey{};
}

void Region::set_progress(Progress progress) {
  if (region_ == nullptr) return;
  Queue::Impl& impl = queue_of(*region_);
  const QueueLock::Scope lock{impl.waiter.lock};
  if (progress == Progress::asynchronous) impl.waiter.progress_thread.start();
  impl.engine.regions().set_asynchronous(*region_, progress == Progress::asynchronous);
}

bool Region::attach(void* base, std::size_t size) {
  if (region_ == nullptr || (base == nullptr && size > 0)) return false;
  const QueueLock::Scope lock{queue_of(*region_).waiter.lock};
  return region_->attach({reinterpret_cast<std::uintptr_t>(base), size});
}

bool Region::detach(const void* base) {
  if (region_ == nullptr) return false;
  const QueueLock::Scope lock{queue_of(*region_).waiter.lock};
  return region_->detach(reinterpret_cast<std::uintptr_t>(base));
}

RemoteRegion::RemoteRegion(Queue& queue, std::span<const std::byte> key) {
  const QueueLock::Scope lock{queue.impl_->waiter.lock};
  target_ = &queue.impl_->engine.open_region(key);
  target_->owner = queue.impl_.get();
  if (gpu::driver == nullptr) target_->direct = target_->mapped;
}

RemoteRegion::~RemoteRegion() {
  if (target_ == nullptr || !queue_of(*target_).owned_by_this_process()) return;
  Queue::Impl& impl = queue_of(*target_);
  const QueueLock::Scope lock{impl.waiter.lock};
  impl.engine.requester().close(*target_);
}

Rank RemoteRegion::owner() const {
  return target_ != nullptr ? target_->channel.peer.rank : any_source;
}
std::uint64_t RemoteRegion::size() const { return target_ != nullptr ? target_->region.size : 0; }
std::byte* RemoteRegion::mapped() const { return target_ != nullptr ? target_->mapped : nullptr; }

Errc RemoteRegion::put(std::uint64_t offset, const void* data, std::size_t size) {
  const auto* from = static_cast<const std::byte*>(data);
  if (const Errc error = check_access(target_, {offset, size}, data != nullptr); error != Errc::ok)
    return error;
  if (target_->direct == nullptr) return start_access(*target_, {Kind::put, {offset, size}, from});
  copy_bytes(target_->direct + offset, from, size);
  return Errc::ok;
}

Errc RemoteRegion::get(std::uint64_t offset, void* room, std::size_t size) {
  auto* to = static_cast<std::byte*>(room);
  if (const Errc error = check_access(target_, {offset, size}, room != nullptr); error != Errc::ok)
    return error;
  if (target_->direct == nullptr)
    return start_access(*target_, {Kind::get, {offset, size}, nullptr, to});
  copy_bytes(to, target_->direct + offset, size);
  return Errc::ok;
}

Errc RemoteRegion::accumulate(std::uint64_t offset, AtomicOp op, Element element,
                              const void* operands, std::size_t count, void* previous) {
  const Accumulation* accumulation = Accumulation::find(op, element);
  if (accumulation == nullptr || count > protocol::Access::max_length) [[unlikely]]
    return Errc::bad_argument;
  const bool reads_only = op == AtomicOp::none;
  const Extent extent{offset, count > 0 ? accumulation->length_of(count) : 0};
  const Errc error = check_access(target_, extent, operands != nullptr || reads_only);
  if (error != Errc::ok || count == 0 || (reads_only && previous == nullptr)) return error;
  const auto* from = reads_only ? nullptr : static_cast<const std::byte*>(operands);
  auto* to = static_cast<std::byte*>(previous);
  if (target_->direct == nullptr)
    return start_access(*target_, {Kind::accumulate, extent, from, to, accumulation});
  accumulation->apply(mapped_at(*target_, offset), from, to, count);
  return Errc::ok;
}

Errc RemoteRegion::compare_swap(std::uint64_t offset, const void* expected, const void* desired,
                                std::size_t size, void* previous) {
  if (size == 0 || size > protocol::max_compared) return Errc::bad_argument;
  const bool has_buffers = expected != nullptr && desired != nullptr && previous != nullptr;
  if (const Errc error = check_access(target_, {offset, size}, has_buffers); error != Errc::ok)
    return error;
  auto* to = static_cast<std::byte*>(previous);
  if (target_->direct == nullptr)
    return start_compare_swap(*target_, {offset, size}, expected, desired, to);
  std::array<std::byte, 2 * protocol::max_compared> operands;
  copy_bytes(operands.data(), static_cast<const std::byte*>(expected), size);
  copy_bytes(operands.data() + size, static_cast<const std::byte*>(desired), size);
  return apply_mapped(*target_, {Kind::compare_swap, {offset, size}, operands.data(), to});
}

Status RemoteRegion::flush() { return flush_target(target_, true); }
Status RemoteRegion::flush_local() { return flush_target(target_, false); }
Request RemoteRegion::iflush() { return begin_flush(target_, true); }
Request RemoteRegion::iflush_local() { return begin_flush(target_, false); }

}  // namespace tagwire
