// Running a type's copy plan, from any byte of the message on.
#include "lib/mpi/datatypes/datatype.hpp"

#include <algorithm>

#include "lib/base/cursor.hpp"
#include "lib/mpi/datatypes/derived.hpp"

namespace tagwire::mpi {
namespace {

/// Moves between scattered memory and a stretch of the message. `Byte` is const for unpacking.
template <class Byte>
class Walk {
 public:
  explicit Walk(std::span<Byte> message) : next_(message.data()), left_(message.size()) {}

  /// Goes on from byte `skip` of the run until it ends, or the stretch does.
  void run(const Run& run, std::uintptr_t origin, std::size_t skip) {
    std::size_t block = 0;
    if (skip >= run.length) {
      block = skip / run.length;
      skip %= run.length;
    }
    std::uintptr_t at = origin + run.offset + block * run.stride;
    while (block < run.count && left_ > 0) {
      std::size_t blocks = 1;
      if (run.inner != nullptr) {
        element(*run.inner, at, skip);
      } else if (skip > 0 || run.count == 1 || left_ < run.length) {
        const std::size_t part = std::min(run.length - skip, left_);
        move(at + skip, next_, part);
        advance(part);
      } else {
        blocks = run.count - block;
        if (blocks * run.length > left_) blocks = left_ / run.length;
        whole_blocks(run, at, blocks);
      }
      skip = 0;
      block += blocks;
      at += blocks * run.stride;
    }
  }

 private:
  void element(const Datatype& type, std::uintptr_t origin, std::size_t skip) {
    auto it = type.plan.begin();
    if (skip > 0) it = std::ranges::upper_bound(type.plan, skip, {}, &Run::before) - 1;
    for (skip -= it->before; it != type.plan.end() && left_ > 0; ++it)
      run(*it, origin, std::exchange(skip, 0));
  }

  void whole_blocks(const Run& run, std::uintptr_t at, std::size_t blocks) {
    // A few blocks, as in a struct, would not repay the choice of a loop.
    if (blocks < 16) {
      for (std::size_t i = 0; i < blocks; ++i)
        move(at + i * run.stride, next_ + i * run.length, run.length);
    } else if constexpr (const Strided rows{at, {run.length, blocks, run.stride}};
                         std::is_const_v<Byte>) {
      rows.unpack(0, {next_, blocks * run.length});
    } else {
      rows.pack(0, {next_, blocks * run.length});
    }
    advance(blocks * run.length);
  }

  [[gnu::always_inline]] static void move(std::uintptr_t memory, Byte* message,
                                          std::size_t length) {
    if constexpr (std::is_const_v<Byte>) {
      copy_bytes(handle_from<std::byte*>(memory), message, length);
    } else {
      copy_bytes(message, handle_from<std::byte*>(memory), length);
    }
  }

  void advance(std::size_t length) {
    next_ += length;
    left_ -= length;
  }

  Byte* next_;
  std::size_t left_;
};

void list_run(const Run& run, std::uintptr_t origin, std::size_t skip, std::size_t& left,
              std::vector<Rows>& out) {
  const std::uintptr_t start = origin + run.offset;
  if (run.inner == nullptr) {
    const std::size_t bytes = std::min(left, run.bytes() - skip);
    left -= bytes;
    return Strided{start, {run.length, run.count, run.stride}}.list(skip, bytes, out);
  }
  const std::span<const Run> plan = run.inner->plan;
  std::size_t block = skip / run.length;
  for (skip %= run.length; block < run.count && left > 0; ++block) {
    auto it = std::ranges::upper_bound(plan, skip, {}, &Run::before) - 1;
    for (skip -= it->before; it != plan.end() && left > 0; ++it)
      list_run(*it, start + block * run.stride, std::exchange(skip, 0), left, out);
  }
}

}  // namespace

Run Elements::as_run() const { return {0, type_->size, count_, type_->extent, 0, type_}; }

std::optional<Strided> Elements::strided() const {
  const std::optional<Strided> one = count_ > 0 ? strided_element(*type_) : std::nullopt;
  const auto all = one ? one->strides.repeated(count_, type_->extent) : std::nullopt;
  if (!all) return std::nullopt;
  return Strided{bits_of(base_) + one->start, *all};
}

void Elements::pack(std::size_t offset, MutableBytes out) {
  if (contiguous()) return copy_bytes(out.data(), at(type_->true_lb + offset), out.size());
  if (const auto rows = strided()) return rows->pack(offset, out);
  if (!out.empty()) Walk{out}.run(as_run(), bits_of(base_), offset);
}

void Elements::unpack(std::size_t offset, Bytes in) {
  if (contiguous()) return copy_bytes(at(type_->true_lb + offset), in.data(), in.size());
  if (const auto rows = strided()) return rows->unpack(offset, in);
  if (!in.empty()) Walk{in}.run(as_run(), bits_of(base_), offset);
}

void copy(Elements from, Elements to) {
  const std::size_t bytes = std::min(from.bytes(), to.bytes());
  if (from.contiguous() && to.contiguous()) return copy_bytes(to.data(), from.data(), bytes);
  if (to.contiguous()) return from.pack(0, {to.data(), bytes});
  if (from.contiguous()) return to.unpack(0, {from.data(), bytes});
  if (const auto rows = from.strided()) {
    Cursor room{to.recv_buffer()};
    return copy_strided(*rows, room, bytes);
  }
  std::array<std::byte, 4096> stage;
  for (std::size_t offset = 0; offset < bytes; offset += stage.size()) {
    const MutableBytes piece{stage.data(), std::min(stage.size(), bytes - offset)};
    from.pack(offset, piece);
    to.unpack(offset, piece);
  }
}

void Elements::list(std::size_t offset, std::size_t bytes, std::vector<Rows>& out) const {
  if (contiguous()) return out.push_back({bits_of(data()) + offset, bytes});
  if (const auto rows = strided()) return rows->list(offset, bytes, out);
  if (bytes > 0) list_run(as_run(), bits_of(base_), offset, bytes, out);
}

}  // namespace tagwire::mpi
