#include "lib/protocol/remote/gpu_memory.hpp"

#include <new>

namespace tagwire::protocol {
namespace {

using detail::LocalRegion;
using gpu::Direction;
using gpu::Fault;

Fault copy_and_wait(const gpu::Allocation& owner, Direction direction, const Rows& rows,
                    std::byte* packed) {
  return gpu::driver->start(owner, direction, {&rows, 1}, packed)->wait();
}

/// The attached range that has `address`, or the whole region, in addresses.
Extent range_at(const LocalRegion& region, std::uintptr_t address) {
  if (!region.is_dynamic()) return {region.base, region.size};
  const auto [start, end] = *std::prev(region.attached.upper_bound(address));
  return {start, end - start};
}

// A row may run from one attached range into the next, which may be of another kind.
Fault copy_row(const LocalRegion& region, Direction direction, std::uintptr_t address,
               MutableBytes packed) {
  while (!packed.empty()) {
    const Extent range = range_at(region, address);
    const std::size_t length = std::min(packed.size(), range.offset + range.length - address);
    auto* place = reinterpret_cast<std::byte*>(address);
    if (const auto owner = gpu::driver->locate(reinterpret_cast<void*>(range.offset))) {
      const Fault fault = copy_and_wait(*owner, direction, {address, length}, packed.data());
      if (fault != 0) return fault;
    } else if (direction == Direction::out) {
      std::copy_n(place, length, packed.data());
    } else {
      std::copy_n(packed.data(), length, place);
    }
    address += length;
    packed = packed.subspan(length);
  }
  return 0;
}

Fault write_rows(const LocalRegion& region, const Rows& rows, std::byte* packed) {
  const Extent range = range_at(region, rows.start);
  const std::uintptr_t end = rows.start + (rows.count - 1) * rows.stride + rows.length;
  const auto owner = gpu::driver->locate(reinterpret_cast<void*>(range.offset));
  if (owner && end <= range.offset + range.length)
    return copy_and_wait(*owner, Direction::in, rows, packed);
  Fault fault = 0;
  for (std::size_t row = 0; row < rows.count && fault == 0; ++row) {
    fault = copy_row(region, Direction::in, rows.start + row * rows.stride,
                     {packed + row * rows.length, rows.length});
  }
  return fault;
}

/// Calls write(rows, packed) for all but the padding of `elements`, which are to go to `start`.
template <class Write>
Fault write_elements(const Accumulation* accumulation, const std::byte* start,
                     MutableBytes elements, const Write& write) {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  if (accumulation == nullptr || !accumulation->has_padding())
    return write(Rows{address, elements.size()}, elements.data());
  const std::size_t count = accumulation->count_in(elements.size());
  const auto stride = static_cast<std::int64_t>(accumulation->stride());
  std::vector<std::byte> packed(elements.size());
  for (const auto& [offset, size] : accumulation->fields()) {
    for (std::size_t i = 0; i < count; ++i)
      std::copy_n(&elements[i * stride + offset], size, &packed[i * size]);
    const Fault fault = write(Rows{address + offset, size, count, stride}, packed.data());
    if (fault != 0) return fault;
  }
  return 0;
}

/// For elements that all belong to one lock.
Fault update_range(const LocalRegion& region, const RangeLocks& locks, const RegionAccess& access) {
  const auto [offset, length] = access.extent;
  const Accumulation* accumulation = access.accumulation;
  std::vector<std::byte> current(length);
  const RangeLocks::Hold hold{locks, region.base + offset};
  if (const Fault fault = read_region(region, offset, current)) return fault;
  if (accumulation == nullptr) {
    compare_swap(current.data(), {access.data, 2 * length}, access.result);
    if (std::memcmp(current.data(), access.result, length) == 0) return 0;
  } else {
    accumulation->apply_unlocked(current.data(), access.data, access.result,
                                 accumulation->count_in(length));
    if (accumulation->op() == AtomicOp::none) return 0;
  }
  return write_elements(
      accumulation, region.at(offset), current,
      [&](const Rows& rows, std::byte* packed) { return write_rows(region, rows, packed); });
}

}  // namespace

Fault read_region(const LocalRegion& region, std::uint64_t offset, MutableBytes out) {
  return copy_row(region, Direction::out, region.base + offset, out);
}

Fault write_region(const LocalRegion& region, std::uint64_t offset, Bytes in) {
  return copy_row(region, Direction::in, region.base + offset,
                  {const_cast<std::byte*>(in.data()), in.size()});
}

Fault update_region(const LocalRegion& region, const RangeLocks& locks,
                    const RegionAccess& access) {
  const Accumulation* accumulation = access.accumulation;
  if (accumulation == nullptr) return update_range(region, locks, access);
  const std::size_t stride = accumulation->stride();
  for (std::size_t done = 0; done < access.extent.length;) {
    const std::uint64_t offset = access.extent.offset + done;
    const std::size_t count =
        std::min((RangeLocks::left_in_range(region.base + offset) + stride - 1) / stride,
                 accumulation->count_in(access.extent.length - done));
    RegionAccess part = access;
    part.extent = {offset, accumulation->length_of(count)};
    if (part.data != nullptr) part.data += done;
    if (part.result != nullptr) part.result += done;
    if (const Fault fault = update_range(region, locks, part)) return fault;
    done += count * stride;
  }
  return 0;
}

// The operands of a compare-and-swap are the library's own copy.
Mirror::Mirror(const RegionAccess& access)
    : length_(access.extent.length),
      accumulation_(access.accumulation),
      data_(access.data, access.data != nullptr && access.kind != Kind::compare_swap ? length_ : 0),
      result_(access.result, access.result != nullptr ? length_ : 0) {}

Fault Mirror::copy_directly(std::byte* mapped) const {
  return data_.on_gpu() ? data_.read(0, {mapped, length_}) : result_.write(0, {mapped, length_});
}

Status Mirror::load(RegionAccess& access) {
  const std::size_t result_length = result_.on_gpu() ? length_ : 0;
  memory_.reset(new (std::nothrow) std::byte[result_length + (data_.on_gpu() ? length_ : 0)]);
  if (memory_ == nullptr) return {Errc::system};
  if (result_.on_gpu()) access.result = memory_.get();
  if (!data_.on_gpu()) return {};
  access.data = memory_.get() + result_length;
  return gpu::status_of(data_.read(0, {memory_.get() + result_length, length_}));
}

Status Mirror::store() const {
  if (!result_.on_gpu()) return {};
  const auto write = [&](const Rows& rows, std::byte* packed) {
    return copy_and_wait(result_.allocation(), Direction::in, rows, packed);
  };
  gpu::last_fault = write_elements(accumulation_, result_.data(), {memory_.get(), length_}, write);
  return gpu::status_of(gpu::last_fault);
}

}  // namespace tagwire::protocol
