#include "lib/base/strided.hpp"

#include <algorithm>
#include <array>

#include "lib/base/cursor.hpp"

namespace tagwire {
namespace {

/// Prefetching gains about a twentieth on many rows that lie close, and loses on those that do not.
constexpr std::size_t rows_ahead = 32;
constexpr std::size_t near_stride = 128;
/// From here on a call for each row costs little beside its copy.
constexpr std::size_t long_row = 512;

/// One side of a copy. Addresses are numbers, whose sums wrap, since strides may be negative.
struct Side {
  [[nodiscard]] Side at(std::size_t plane, std::size_t row, std::size_t byte) const {
    return {start + plane * plane_stride + row * row_stride + byte, row_stride, plane_stride};
  }

  std::uintptr_t start;
  std::uintptr_t row_stride;
  std::uintptr_t plane_stride;
};

/// What both sides of a copy have in common.
struct Box {
  std::size_t length;
  std::size_t rows;
  std::size_t planes;
};

Side side_of(const Strided& memory) {
  return {memory.start, static_cast<std::uintptr_t>(memory.strides.row_stride),
          static_cast<std::uintptr_t>(memory.strides.plane_stride)};
}

/// Packed rows of `shape`, of which byte `offset` is at `first`.
Side packed_side(const std::byte* first, std::size_t offset, const Strides& shape) {
  return {reinterpret_cast<std::uintptr_t>(first) - offset, shape.length,
          shape.length * shape.rows};
}

template <class Move>
[[gnu::noinline]] void for_each_row(const Side& to, const Side& from, const Box& box, Move move) {
  const std::uintptr_t to_stride = to.row_stride;
  const std::uintptr_t from_stride = from.row_stride;
  const std::size_t length = box.length;
  const std::size_t rows = box.rows;
  const bool prefetches = rows > 8 * rows_ahead && std::max(to_stride, from_stride) <= near_stride;
  for (std::size_t plane = 0; plane < box.planes; ++plane) {
    std::uintptr_t target = to.at(plane, 0, 0).start;
    std::uintptr_t source = from.at(plane, 0, 0).start;
    const auto move_row = [&] {
      move(reinterpret_cast<std::byte*>(target), reinterpret_cast<std::byte*>(source), length);
      target += to_stride;
      source += from_stride;
    };
    std::size_t left = rows;
    for (; prefetches && left > rows_ahead; --left) {
      __builtin_prefetch(reinterpret_cast<void*>(target + rows_ahead * to_stride), 1);
      __builtin_prefetch(reinterpret_cast<void*>(source + rows_ahead * from_stride));
      move_row();
    }
#pragma GCC unroll 4
    for (; left > 0; --left) move_row();
  }
}

template <std::size_t size>
struct MoveExactly {
  void operator()(std::byte* to, const std::byte* from, std::size_t /*length*/) const {
    std::memcpy(to, from, size);
  }
};

/// For rows of `size` to twice as many bytes.
template <std::size_t size>
struct MoveBothEnds {
  void operator()(std::byte* to, const std::byte* from, std::size_t length) const {
    std::memcpy(to, from, size);
    std::memcpy(to + length - size, from + length - size, size);
  }
};

/// For rows of 32 bytes and more.
struct MoveInSteps {
  void operator()(std::byte* to, const std::byte* from, std::size_t length) const {
    const std::size_t last = length - 32;
    for (std::size_t done = 0; done < last; done += 32) std::memcpy(to + done, from + done, 32);
    std::memcpy(to + last, from + last, 32);
  }
};

void copy_box(const Side& to, const Side& from, const Box& box) {
  const auto with = [&](auto move) { for_each_row(to, from, box, move); };
  switch (box.length) {
    case 1: return with(MoveExactly<1>{});
    case 2: return with(MoveExactly<2>{});
    case 4: return with(MoveExactly<4>{});
    case 8: return with(MoveExactly<8>{});
    case 12: return with(MoveExactly<12>{});
    case 16: return with(MoveExactly<16>{});
    case 24: return with(MoveExactly<24>{});
    case 32: return with(MoveExactly<32>{});
    case 40: return with(MoveExactly<40>{});
    case 48: return with(MoveExactly<48>{});
    default: break;
  }
  if (box.length < 4) return with(MoveBothEnds<2>{});
  if (box.length < 8) return with(MoveBothEnds<4>{});
  if (box.length < 16) return with(MoveBothEnds<8>{});
  if (box.length < 32) return with(MoveBothEnds<16>{});
  if (box.length <= 64) return with(MoveBothEnds<32>{});
  if (box.length < long_row) return with(MoveInSteps{});
  with([](std::byte* target, const std::byte* source, std::size_t length) {
    copy_bytes(target, source, length);
  });
}

/// Takes at most five boxes: to the end of a row and of a plane, whole planes, rows, and the rest.
void copy_range(const Side& to, const Side& from, const Strides& shape, std::size_t offset,
                std::size_t bytes) {
  const std::size_t plane_bytes = shape.length * shape.rows;
  for (const std::size_t end = offset + bytes; offset < end;) {
    const std::size_t left = end - offset;
    const std::size_t plane = offset / plane_bytes;
    const std::size_t row = offset % plane_bytes / shape.length;
    const std::size_t byte = offset % plane_bytes % shape.length;
    Box box{shape.length, shape.rows, 1};
    if (byte > 0 || left < shape.length) {
      box = {std::min(left, shape.length - byte), 1, 1};
    } else if (row > 0 || left < plane_bytes) {
      box.rows = std::min(left / shape.length, shape.rows - row);
    } else {
      box.planes = left / plane_bytes;
    }
    copy_box(to.at(plane, row, byte), from.at(plane, row, byte), box);
    offset += box.length * box.rows * box.planes;
  }
}

/// Passes `visit` the offset and memory of each row of the first `bytes`.
template <class Visit>
void visit_rows(const Strided& memory, std::size_t bytes, const Visit& visit) {
  const std::size_t length = memory.strides.length;
  for (std::size_t offset = 0, row = 0; offset < bytes; offset += length, ++row) {
    const Side side = side_of(memory).at(row / memory.strides.rows, row % memory.strides.rows, 0);
    visit(offset,
          MutableBytes{reinterpret_cast<std::byte*>(side.start), std::min(length, bytes - offset)});
  }
}

}  // namespace

std::optional<Strides> Strides::repeated(std::uint64_t count, std::int64_t stride) const {
  const auto follows = [&](std::uint64_t items, std::uint64_t apart) {
    return items * apart == static_cast<std::uint64_t>(stride);
  };
  if (count == 1) return *this;
  if (planes > 1) {
    if (!follows(planes, plane_stride)) return std::nullopt;
    return Strides{length, rows, row_stride, planes * count, plane_stride};
  }
  if (rows == 1)
    return follows(1, length) ? Strides{length * count} : Strides{length, count, stride};
  if (follows(rows, row_stride)) return Strides{length, rows * count, row_stride};
  return Strides{length, rows, row_stride, count, stride};
}

std::optional<std::size_t> Strides::span() const {
  std::size_t total = length;
  std::size_t end = length;
  const auto add_dimension = [&](std::uint64_t count, std::int64_t stride) {
    std::size_t last = 0;
    return count > 0 && stride >= 0 && !__builtin_mul_overflow(total, count, &total) &&
           !__builtin_mul_overflow(count - 1, static_cast<std::uint64_t>(stride), &last) &&
           !__builtin_add_overflow(end, last, &end);
  };
  if (length > 0 && add_dimension(rows, row_stride) && add_dimension(planes, plane_stride))
    return end;
  return std::nullopt;
}

void Strided::pack(std::size_t offset, MutableBytes out) const {
  copy_range(packed_side(out.data(), offset, strides), side_of(*this), strides, offset, out.size());
}

void Strided::list(std::size_t offset, std::size_t bytes, std::vector<Rows>& out) const {
  for (const std::size_t end = offset + bytes; offset < end;) {
    const std::size_t row = offset / strides.length % strides.rows;
    const std::size_t byte = offset % strides.length;
    Rows rows{side_of(*this).at(offset / strides.length / strides.rows, row, byte).start,
              std::min<std::size_t>(end - offset, strides.length - byte), 1, strides.row_stride};
    if (rows.length == strides.length)
      rows.count = std::min<std::size_t>((end - offset) / rows.length, strides.rows - row);
    out.push_back(rows);
    offset += rows.length * rows.count;
  }
}

void Strided::unpack(std::size_t offset, Bytes in) const {
  copy_range(side_of(*this), packed_side(in.data(), offset, strides), strides, offset, in.size());
}

std::optional<Strided> strided_of(const Cursor& payload) {
  if (payload.contiguous())
    return Strided{reinterpret_cast<std::uintptr_t>(payload.data()), {payload.size()}};
  const auto* packer = static_cast<const StridedPacker*>(payload.packer_of(StridedPacker::layout));
  return packer != nullptr ? packer->strided() : std::nullopt;
}

void copy_strided(const Strided& from, Cursor& to, std::size_t bytes) {
  const Strides& shape = from.strides;
  const std::optional<Strided> target = strided_of(to);
  if (target && target->strides.length == shape.length && target->strides.rows == shape.rows) {
    return copy_range(side_of(*target), side_of(from), shape, 0, bytes);
  }
  if (target && target->strides.length >= std::max(long_row, shape.length)) {
    return visit_rows(*target, bytes,
                      [&](std::size_t offset, MutableBytes row) { from.pack(offset, row); });
  }
  if (shape.length >= long_row) {
    return visit_rows(from, bytes, [&](std::size_t offset, Bytes row) { to.write(offset, row); });
  }
  // Short rows of two shapes are faster by two tight loops, through the first-level cache.
  std::array<std::byte, 4096> stage;
  for (std::size_t offset = 0; offset < bytes; offset += stage.size()) {
    const MutableBytes piece{stage.data(), std::min(stage.size(), bytes - offset)};
    from.pack(offset, piece);
    to.write(offset, piece);
  }
}

}  // namespace tagwire
