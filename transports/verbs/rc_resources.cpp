#include "transports/verbs/rc_resources.hpp"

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
      channel(device.create_channel()),
      cq(device, receives.completions(), channel.get()) {
  for (std::size_t i = 0; i < send_buffers; ++i) free_buffers.push_back(buffers.at(i));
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
