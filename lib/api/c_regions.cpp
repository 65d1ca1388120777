// The C API's remote memory.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "lib/api/c_calls.hpp"
#include "lib/transport/gpu/payload.hpp"

using namespace tagwire;
using namespace tagwire::c;

struct tw_region {
  Region region;
};

struct tw_remote {
  RemoteRegion region;
};

namespace {

static_assert(TW_NO_OP == static_cast<int>(AtomicOp::none) &&
              TW_DOUBLE_DOUBLE == static_cast<int>(Element::double_double));

/// Runs an operation, and says in tw_last_error() why it was refused.
template <class Start>
tw_error operate(const char* name, tw_remote* remote, std::uint64_t offset, std::size_t size,
                 const char* unit, const Start& start) {
  return guarded(name, [&] {
    RemoteRegion& region = required(remote, "remote").region;
    const Errc error = start(region);
    if (error == Errc::out_of_range) {
      throw Error(error, fmt::format("{} {} at offset {} pass the end of a region of {} bytes",
                                     size, unit, offset, region.size()));
    }
    if (error == Errc::gpu) throw Error(error, gpu::explain(gpu::status_of(gpu::last_fault)));
    if (error == Errc::system) throw Error(error, "there is no memory to mirror a GPU buffer");
    if (error != Errc::ok)
      refuse("a buffer is null, or the size, operation or element is not allowed");
    return TW_OK;
  });
}

/// A number that is too large must not wrap round to a valid one.
template <class Enum, class CEnum>
Enum narrowed_enum(const CEnum& value) {
  unsigned number = 0;
  std::memcpy(&number, &value, sizeof number);
  return static_cast<Enum>(std::min(number, 255U));
}

}  // namespace

tw_error tw_region_register(tw_queue* queue, void* base, size_t size, unsigned options,
                            tw_region** region) {
  return produce(__func__, region, [&] {
    if (options > TW_PROGRESS_IN_CALLS) refuse("an option is unknown");
    const auto progress =
        options != 0 ? Region::Progress::in_calls : Region::Progress::asynchronous;
    return new tw_region{{c::from_c(queue), base, size, progress}};
  });
}

tw_error tw_region_create_dynamic(tw_queue* queue, tw_region** region) {
  return produce(__func__, region,
                 [&] { return new tw_region{Region::dynamic(c::from_c(queue))}; });
}

tw_error tw_region_attach(tw_region* region, void* base, size_t size) {
  return guarded(__func__, [&] {
    if (!required(region, "region").region.attach(base, size)) {
      refuse("the region is not dynamic, or the range is null or overlaps one that is attached");
    }
    return TW_OK;
  });
}

tw_error tw_region_detach(tw_region* region, const void* base) {
  return guarded(__func__, [&] {
    if (!required(region, "region").region.detach(base)) refuse("no attached range starts there");
    return TW_OK;
  });
}

tw_error tw_region_key(const tw_region* region, void* key, size_t capacity, size_t* length) {
  return guarded(__func__, [&] {
    const RegionKey bytes = required(region, "region").region.key();
    const std::span room = array_of(static_cast<std::byte*>(key), capacity, "key");
    return copy_out(bytes, room, required(length, "length"));
  });
}

void tw_region_deregister(tw_region* region) { delete region; }

tw_error tw_remote_open(tw_queue* queue, const void* key, size_t length, tw_remote** remote) {
  return produce(__func__, remote, [&] {
    return new tw_remote{
        {c::from_c(queue), array_of(static_cast<const std::byte*>(key), length, "key")}};
  });
}

void tw_remote_close(tw_remote* remote) { delete remote; }

tw_rank tw_remote_owner(const tw_remote* remote) {
  return remote != nullptr ? remote->region.owner() : -1;
}
uint64_t tw_remote_size(const tw_remote* remote) {
  return remote != nullptr ? remote->region.size() : 0;
}
void* tw_remote_mapped(const tw_remote* remote) {
  return remote != nullptr ? remote->region.mapped() : nullptr;
}

tw_error tw_put(tw_remote* remote, uint64_t offset, const void* data, size_t size) {
  return operate(__func__, remote, offset, size, "bytes",
                 [&](RemoteRegion& region) { return region.put(offset, data, size); });
}

tw_error tw_get(tw_remote* remote, uint64_t offset, void* room, size_t size) {
  return operate(__func__, remote, offset, size, "bytes",
                 [&](RemoteRegion& region) { return region.get(offset, room, size); });
}

tw_error tw_accumulate(tw_remote* remote, uint64_t offset, tw_atomic_op op, tw_element element,
                       const void* operands, size_t count, void* previous) {
  return operate(__func__, remote, offset, count, "elements", [&](RemoteRegion& region) {
    return region.accumulate(offset, narrowed_enum<AtomicOp>(op), narrowed_enum<Element>(element),
                             operands, count, previous);
  });
}

tw_error tw_compare_swap(tw_remote* remote, uint64_t offset, const void* expected,
                         const void* desired, size_t size, void* previous) {
  return operate(__func__, remote, offset, size, "bytes", [&](RemoteRegion& region) {
    return region.compare_swap(offset, expected, desired, size, previous);
  });
}

tw_error tw_flush(tw_remote* remote, tw_status* status) {
  return guarded(__func__,
                 [&] { return report(required(remote, "remote").region.flush(), status); });
}

tw_error tw_flush_local(tw_remote* remote, tw_status* status) {
  return guarded(__func__,
                 [&] { return report(required(remote, "remote").region.flush_local(), status); });
}

tw_error tw_iflush(tw_remote* remote, tw_request** request) {
  return produce(__func__, request,
                 [&] { return c::to_c(required(remote, "remote").region.iflush()); });
}

tw_error tw_iflush_local(tw_remote* remote, tw_request** request) {
  return produce(__func__, request,
                 [&] { return c::to_c(required(remote, "remote").region.iflush_local()); });
}
