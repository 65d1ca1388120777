#include "transports/verbs/rc_resources.hpp"

#include <fcntl.h>

namespace tagwire::verbs::rc {
namespace {

constexpr std::size_t send_buffers = 96;

}  // namespace

Resources::Resources(const TransportContext& its_context)
    : ProgressState(its_context),
      context(its_context),
      device(context),
      buffers(device, send_buffers, buffer_size),
      receives(device, context.settings.rc_peers),
      channel(ibv_create_comp_channel(device.context())),
      cq(device, receives.completions(), channel.get()) {
  if (!channel) throw_system_error("create a completion channel");
  checked(fcntl(channel->fd, F_SETFL, O_NONBLOCK), "set up a completion channel");
  for (std::size_t i = 0; i < send_buffers; ++i) free_buffers.push_back(buffers.at(i));
}

Owned<ibv_cq, ibv_destroy_cq> Resources::create_cq(std::uint32_t size) const {
  ibv_cq* made = ibv_create_cq(device.context(), static_cast<int>(size), nullptr, channel.get(), 0);
  if (made == nullptr) device.throw_pinning_error("create a completion queue");
  return Owned<ibv_cq, ibv_destroy_cq>{made};
}

bool Resources::take_events() const {
  bool any = false;
  ibv_cq* source = nullptr;
  void* unused = nullptr;
  for (; ibv_get_cq_event(channel.get(), &source, &unused) == 0; any = true) {
    ibv_ack_cq_events(source, 1);
  }
  return any;
}

const registration::Region* Resources::acquire(Bytes memory, registration::Access access) {
  const AsyncProgress::Lock lock{async_progress};
  return device.registrations().acquire(memory, access);
}

void Resources::release(const registration::Region& region) {
  const AsyncProgress::Lock lock{async_progress};
  device.registrations().release(region);
}

}  // namespace tagwire::verbs::rc
