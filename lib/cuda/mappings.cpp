#include "lib/cuda/mappings.hpp"

#include <algorithm>
#include <bit>

namespace tagwire::cuda {
namespace {

void close_mapping(Context& context, Pointer address) {
  if (Attributes{address}.type == 0) return;  // It went with its context.
  if (const Current current{context}; current.error() == success) api.cuIpcCloseMemHandle(address);
}

}  // namespace

gpu::Mapping Mappings::map(const gpu::Export& peers, std::size_t length,
                           const gpu::Allocation& user) {
  const Current current{user};
  if (current.error() != success) return {};
  const std::lock_guard lock{mutex_};
  Entry& entry = entry_for(peers, current.context());
  const bool cached = entry.memory != nullptr;
  if (!cached && entry.refusals < most_refusals) open(entry);
  const std::size_t size = entry.peers.size;
  if (entry.memory == nullptr || length > size || peers.offset > size - length) return {};
  return {{entry.memory, entry.memory.get() + peers.offset}, !cached};
}

void Mappings::close_idle() {
  const std::lock_guard lock{mutex_};
  entries_.remove_if([](const Entry& it) { return it.idle(); });
}

Mappings::Entry& Mappings::entry_for(const gpu::Export& peers, Context& context) {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& it) {
    return it.peers.process == peers.process && it.peers.id == peers.id &&
           it.peers.base == peers.base && it.context == &context;
  });
  if (found != entries_.end()) {
    entries_.splice(entries_.end(), entries_, found);
    return entries_.back();
  }
  // Whatever else was at these addresses has been freed.
  entries_.remove_if([&](const Entry& it) {
    return it.peers.process == peers.process && it.peers.id != peers.id &&
           it.peers.base < peers.base + peers.size && peers.base < it.peers.base + it.peers.size;
  });
  for (auto it = entries_.begin(); it != entries_.end() && entries_.size() >= capacity;)
    it = it->idle() ? entries_.erase(it) : std::next(it);
  entries_.push_back({peers, &context});
  return entries_.back();
}

void Mappings::open(Entry& entry) {
  const auto handle = std::bit_cast<IpcHandle>(entry.peers.handle);
  Pointer address = 0;
  int error = api.cuIpcOpenMemHandle_v2(&address, handle, ipc_lazy_peer_access);
  // The driver maps in units that can be larger than an allocation, so any mapping may be in the
  // way.
  if (error == already_mapped) {
    entries_.remove_if([&](const Entry& it) { return &it != &entry && it.idle(); });
    error = api.cuIpcOpenMemHandle_v2(&address, handle, ipc_lazy_peer_access);
  }
  if (error != success) {
    ++entry.refusals;
    return;
  }
  entry.memory = {
      reinterpret_cast<std::byte*>(address),
      [context = entry.context](std::byte* start) { close_mapping(*context, pointer_to(start)); }};
  // So far the size was the peer's word.
  if (const Extent mapped{address}; mapped.size > 0)
    entry.peers.size =
        std::min<std::uint64_t>(entry.peers.size, mapped.base + mapped.size - address);
}

}  // namespace tagwire::cuda
