// Packing, unpacking, listing and copying the elements of a buffer.
#include "lib/mpi/datatypes/datatype.hpp"

#include <algorithm>

#include "lib/base/cursor.hpp"
#include "lib/mpi/datatypes/derived.hpp"
#include "lib/mpi/datatypes/walk.hpp"

namespace tagwire::mpi {
namespace {

/// Moves between scattered memory and a stretch of the message. `Byte` is const for unpacking.
template <class Byte>
class Mover {
 public:
  explicit Mover(std::span<Byte> message) : next_(message.data()), left_(message.size()) {}

  [[nodiscard]] std::size_t left() const { return left_; }

  [[gnu::always_inline]] void piece(std::uintptr_t at, std::size_t length) {
    move(at, next_, length);
    advance(length);
  }

  void blocks(std::uintptr_t at, const Run& run, std::size_t count) {
    // A few blocks, as in a struct, would not repay the choice of a loop.
    if (count < 16) {
      for (std::size_t i = 0; i < count; ++i)
        move(at + i * run.stride, next_ + i * run.length, run.length);
    } else if constexpr (const Strided rows{at, {run.length, count, run.stride}};
                         std::is_const_v<Byte>) {
      rows.unpack(0, {next_, count * run.length});
    } else {
      rows.pack(0, {next_, count * run.length});
    }
    advance(count * run.length);
  }

 private:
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

struct RowLister {
  [[nodiscard]] std::size_t left() const { return wanted; }

  void piece(std::uintptr_t at, std::size_t length) { add({at, length}); }
  void blocks(std::uintptr_t at, const Run& run, std::size_t count) {
    add({at, run.length, count, run.stride});
  }
  void add(const Rows& rows) {
    out.push_back(rows);
    wanted -= rows.length * rows.count;
  }

  std::vector<Rows>& out;
  std::size_t wanted;
};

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
  if (Mover mover{out}; !out.empty()) walk_run(as_run(), bits_of(base_), offset, mover);
}

void Elements::unpack(std::size_t offset, Bytes in) {
  if (contiguous()) return copy_bytes(at(type_->true_lb + offset), in.data(), in.size());
  if (const auto rows = strided()) return rows->unpack(offset, in);
  if (Mover mover{in}; !in.empty()) walk_run(as_run(), bits_of(base_), offset, mover);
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
  if (RowLister lister{out, bytes}; bytes > 0) walk_run(as_run(), bits_of(base_), offset, lister);
}

}  // namespace tagwire::mpi
