// The requester's operations whose own buffers are in a GPU's memory.
#include "lib/protocol/remote/gpu_memory.hpp"
#include "lib/protocol/remote/requester.hpp"

namespace tagwire::protocol {

void Requester::start_anywhere(detail::Target& target, RegionAccess access) {
  Mirror mirror{access};
  if (!mirror.is_needed() || target.channel.peer.failed()) return start(target, access);
  const bool by_ipc = gpu_ipc_ && target.channel.peer.link->limits.same_node && access.is_copy() &&
                      target.region.is_on_gpu() &&
                      (target.shared || target.rdma != detail::Target::Rdma::refused);
  const bool directly = by_ipc || (needs_key(target, access) && may_register(target, access));
  if (!directly) {
    if (!note(target, mirror.load(access))) return;
    if (finish_now(target, access)) return void(note(target, mirror.store()));
  }
  RemoteOperation& operation = add(target, access);
  operation.mirror = new Mirror{std::move(mirror)};
  directly || needs_key(target, access) ? start_with_key(operation) : enqueue(operation);
}

bool Requester::may_register(const detail::Target& target, const RegionAccess& access) {
  return target.channel.peer.link->limits.reaches_gpu &&
         access.extent.length > Link::Limits::most_bounced;
}

void Requester::start_directly(RemoteOperation& operation, bool may_transfer) {
  detail::Target& target = *operation.target;
  if (target.shared && copy_by_ipc(operation)) return finish(operation);
  if (may_transfer && may_register(target, operation) && start_transfer(operation)) return;
  if (!note(target, operation.mirror->load(operation))) return finish(operation);
  start_late(operation, target.rdma == detail::Target::Rdma::granted);
}

bool Requester::copy_by_ipc(const RemoteOperation& operation) {
  gpu::Export part = *operation.target->shared;
  part.offset += operation.extent.offset;
  const gpu::Mapping mapping =
      gpu::driver->map(part, operation.extent.length, operation.mirror->allocation());
  if (mapping.opened) counters_.add(Count::gpu_ipc_opens);
  if (!mapping.start || operation.mirror->copy_directly(mapping.start.get()) != 0) return false;
  counters_.add(Count::gpu_ipc_copies);
  return true;
}

}  // namespace tagwire::protocol
