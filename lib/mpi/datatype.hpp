// Datatypes, and a user's buffer seen through one.
#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "lib/mpi/handle_table.hpp"
#include "tagwire/buffer.hpp"

namespace tagwire::mpi {

/// How one element is represented, for reductions.
enum class Basic : std::uint8_t {
  none,  ///< No arithmetic: characters, packed data, 16-bit reals.
  int8,
  int16,
  int32,
  int64,
  int128,
  uint8,
  uint16,
  uint32,
  uint64,
  float32,
  float64,
  long_double,
  float128,
  complex_float32,
  complex_float64,
  complex_long_double,
  complex_float128,
  // Pair<value, index>
  float_int,
  double_int,
  long_int,
  int_int,
  short_int,
  long_double_int,
  float_float,
  double_double,
};

/// The standard's groups of types, which decide the operations that a type allows.
enum class Family : std::uint8_t {
  none,
  c_integer,
  fortran_integer,
  multi_language,
  floating,
  logical,
  complex,
  byte,
  pair,
};

template <class Value, class Index>
struct Pair {
  Value value;
  Index index;
};

/// A run of bytes within one element.
struct Block {
  std::ptrdiff_t offset;
  std::size_t length;
};

struct Datatype {
  std::size_t size = 0;           ///< Bytes of data in one element: what travels.
  std::ptrdiff_t extent = 0;      ///< From one element to the next in memory.
  std::span<const Block> blocks;  ///< Empty if an array of elements has no gaps.
  Basic basic = Basic::none;
  Family family = Family::none;
  const char* name = nullptr;

  [[nodiscard]] bool contiguous() const { return blocks.empty(); }
};

inline constexpr std::uintptr_t first_datatype_bits = 0x200;

/// By handle. Unused places have no name.
extern const std::array<Datatype, 256> predefined_datatypes __attribute__((visibility("hidden")));

/// Null if the handle is invalid.
inline const Datatype* find_datatype(MPI_Datatype handle) {
  const std::uintptr_t index = bits_of(handle) - first_datatype_bits;
  if (index >= predefined_datatypes.size()) return nullptr;
  return predefined_datatypes[index].name != nullptr ? &predefined_datatypes[index] : nullptr;
}

/// `count` elements of a type at an address. Where the type has gaps, the buffers that it makes
/// point at this object, which must then stay in place until their requests complete.
class Elements final : public Packer {
 public:
  Elements() = default;
  Elements(const void* base, std::size_t count, const Datatype& type)
      : base_(static_cast<std::byte*>(const_cast<void*>(base))), count_(count), type_(&type) {}

  static Elements of_bytes(const void* base, std::size_t bytes) {
    return {base, bytes, predefined_datatypes[bits_of(MPI_BYTE) - first_datatype_bits]};
  }

  [[nodiscard]] std::byte* base() const { return base_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] const Datatype& type() const { return *type_; }
  /// The length of the message, without gaps.
  [[nodiscard]] std::size_t bytes() const { return count_ * type_->size; }

  [[nodiscard]] Elements slice(std::ptrdiff_t first, std::size_t count) const {
    return {base_ + first * type_->extent, count, *type_};
  }

  [[nodiscard]] SendBuffer send_buffer() { return buffer<SendBuffer>(); }
  [[nodiscard]] RecvBuffer recv_buffer() { return buffer<RecvBuffer>(); }

  void pack(std::size_t offset, std::span<std::byte> out) override;
  void unpack(std::size_t offset, std::span<const std::byte> in) override;

 private:
  template <class Buffer>
  Buffer buffer() {
    if (type_->contiguous()) [[likely]]
      return {base_, bytes()};
    return Buffer::of_packer(*this, bytes());
  }

  template <class Visit>
  void for_each_run(std::size_t offset, std::size_t length, const Visit& visit) const;

  std::byte* base_ = nullptr;
  std::size_t count_ = 0;
  const Datatype* type_ = nullptr;
};

/// Does locally what a message would do, for as many bytes as both sides have.
void copy(Elements from, Elements to);

}  // namespace tagwire::mpi
