#include "lib/mpi/datatypes/any_memory.hpp"

#include <algorithm>

namespace tagwire::mpi {
namespace {

/// Bounds a stage between two types with gaps, and the list of rows that one copy is given.
constexpr std::size_t gpu_piece_size = 1 << 20;

/// `packed` may be anywhere.
Status copy_gpu_rows(Elements data, gpu::Direction direction, std::size_t offset,
                     MutableBytes packed) {
  const gpu::Payload payload{Cursor{data.send_buffer()}};
  const std::size_t step = data.contiguous() ? packed.size() : gpu_piece_size;
  gpu::Fault fault = 0;
  for (std::size_t done = 0; done < packed.size() && fault == 0; done += step) {
    const MutableBytes piece = packed.subspan(done, std::min(step, packed.size() - done));
    fault = payload.start(direction, offset + done, piece)->wait();
  }
  return gpu::status_of(fault);
}

}  // namespace

Status pack_any(Elements data, std::size_t offset, MutableBytes out) {
  if (on_gpu(data)) return copy_gpu_rows(data, gpu::Direction::out, offset, out);
  data.pack(offset, out);
  return {};
}

Status unpack_any(Elements room, std::size_t offset, Bytes in) {
  if (on_gpu(room)) {
    return copy_gpu_rows(room, gpu::Direction::in, offset,
                         {const_cast<std::byte*>(in.data()), in.size()});
  }
  room.unpack(offset, in);
  return {};
}

Status copy_any(const Elements& from, const Elements& to, std::size_t most) {
  const std::size_t common = std::min(from.bytes(), to.bytes());
  const std::size_t bytes = std::min(common, most);
  const bool from_gpu = on_gpu(from);
  const bool to_gpu = on_gpu(to);
  if (!from_gpu && !to_gpu && bytes == common) return copy(from, to), Status{};
  if (to.contiguous() && (from_gpu || !to_gpu)) return pack_any(from, 0, {to.data(), bytes});
  if (from.contiguous() && (to_gpu || !from_gpu)) return unpack_any(to, 0, {from.data(), bytes});

  const auto stage = std::make_unique_for_overwrite<std::byte[]>(std::min(bytes, gpu_piece_size));
  Status status;
  for (std::size_t done = 0; done < bytes && status.ok(); done += gpu_piece_size) {
    const MutableBytes piece{stage.get(), std::min(gpu_piece_size, bytes - done)};
    status = pack_any(from, done, piece);
    if (status.ok()) status = unpack_any(to, done, piece);
  }
  return status;
}

// A user's function may touch all of an element, and expects it aligned.
BlockLayout::BlockLayout(std::size_t count, const Datatype& type) {
  const std::ptrdiff_t span = count > 0 ? static_cast<std::ptrdiff_t>(count - 1) * type.extent : 0;
  std::ptrdiff_t low = type.true_lb;
  std::ptrdiff_t high = type.true_lb + type.true_extent;
  if (type.extent > 0 && type.lb <= low && high <= type.lb + type.extent && count > 0) {
    low = type.lb;
    high = type.lb + type.extent;
  }
  low = (low + std::min<std::ptrdiff_t>(span, 0)) & -std::ptrdiff_t{alignof(std::max_align_t)};
  bytes = high + std::max<std::ptrdiff_t>(span, 0) - low;
  base = -low;
}

HostMirror::HostMirror(const Elements& model) {
  const BlockLayout block{model.count(), model.type()};
  memory = std::make_unique_for_overwrite<std::byte[]>(block.bytes);
  data = {block.base_in(memory.get()), model.count(), model.type()};
}

}  // namespace tagwire::mpi
