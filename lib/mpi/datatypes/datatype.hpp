// Datatypes, and a user's buffer seen through one.
#pragma once

#include <mpi.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "lib/base/reductions.hpp"
#include "lib/base/strided.hpp"
#include "lib/mpi/handle_table.hpp"
#include "tagwire/buffer.hpp"

namespace tagwire::mpi {

/// For reductions. It is `none` for characters, packed data and 16-bit reals.
using Basic = Element;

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

struct Datatype;

/// A step of a copy plan: `count` blocks of `length` bytes of data each, `stride` apart.
struct Run {
  [[nodiscard]] constexpr std::size_t bytes() const { return length * count; }

  std::ptrdiff_t offset;
  std::size_t length;
  std::size_t count = 1;
  std::ptrdiff_t stride = 0;
  std::size_t before = 0;  ///< The bytes of earlier runs.
  /// If set, each block is an element of this type. Only a plan that would be large has such runs.
  const Datatype* inner = nullptr;
};

struct Datatype {
  std::size_t size = 0;       ///< Bytes of data in one element: what travels.
  std::ptrdiff_t extent = 0;  ///< From one element to the next in memory.
  std::span<const Run> plan;  ///< Empty if the data is in one piece, from `true_lb` on.
  Basic basic = Basic::none;
  Family family = Family::none;
  const char* name = nullptr;     ///< Null if it is derived.
  MPI_Datatype handle = nullptr;  ///< Null if mpi.h has a constant for it.
  std::ptrdiff_t lb = 0;
  std::ptrdiff_t true_lb = 0;
  std::ptrdiff_t true_extent = 0;
  std::ptrdiff_t alignment = 1;
  std::size_t basic_elements = 1;
  // Whether a bound was set, in it or in a part. Only MPI-1's markers set one alone.
  bool lb_is_set = false;
  bool ub_is_set = false;
  bool committed = true;
};

inline constexpr std::uintptr_t first_datatype_bits = 0x200;

/// By handle. Unused places have no name.
extern const std::array<Datatype, 256> predefined_datatypes __attribute__((visibility("hidden")));

extern const std::array<std::uint8_t, 256> scalar_sizes __attribute__((visibility("hidden")));

/// Zero unless the handle is of a predefined type that is one value.
inline std::size_t scalar_size(MPI_Datatype handle) {
  const std::uintptr_t index = bits_of(handle) - first_datatype_bits;
  return index < scalar_sizes.size() ? scalar_sizes[index] : 0;
}

/// These two give null if there is none.
inline const Datatype* find_predefined(MPI_Datatype handle) {
  const std::uintptr_t index = bits_of(handle) - first_datatype_bits;
  if (index >= predefined_datatypes.size()) return nullptr;
  return predefined_datatypes[index].name != nullptr ? &predefined_datatypes[index] : nullptr;
}
const Datatype* find_derived(MPI_Datatype handle);

inline const Datatype* find_datatype(MPI_Datatype handle) {
  const Datatype* type = find_predefined(handle);
  return type != nullptr ? type : find_derived(handle);
}

inline MPI_Datatype handle_of(const Datatype& type) {
  if (type.handle != nullptr) return type.handle;
  return handle_from<MPI_Datatype>(first_datatype_bits + (&type - predefined_datatypes.data()));
}

/// Keeps a type, and its handle, from going while something uses it.
class TypeHold {
 public:
  /// `type` may be null.
  explicit TypeHold(const Datatype* type) : type_(type) {
    if (is_derived()) retain();
  }
  TypeHold(const TypeHold& other) : TypeHold(other.type_) {}
  TypeHold(TypeHold&& other) noexcept : type_(std::exchange(other.type_, nullptr)) {}
  TypeHold& operator=(TypeHold other) noexcept {
    std::swap(type_, other.type_);
    return *this;
  }
  ~TypeHold() {
    if (is_derived()) release();
  }

  const Datatype& operator*() const { return *type_; }
  const Datatype* operator->() const { return type_; }

 private:
  [[nodiscard]] bool is_derived() const { return type_ != nullptr && type_->name == nullptr; }
  void retain() const;
  void release() const;

  const Datatype* type_;
};

/// `count` elements of a type at an address. Where they have gaps, the buffers that it makes point
/// at this object, which must then stay in place until their requests complete.
class Elements final : public StridedPacker {
 public:
  Elements() = default;
  Elements(const void* base, std::size_t count, const Datatype& type)
      : base_(static_cast<std::byte*>(const_cast<void*>(base))), count_(count), type_(&type) {}

  static Elements of_bytes(const void* base, std::size_t bytes) {
    return {base, bytes, predefined_datatypes[bits_of(MPI_BYTE) - first_datatype_bits]};
  }

  /// May be MPI_BOTTOM.
  [[nodiscard]] std::byte* base() const { return base_; }
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] const Datatype& type() const { return *type_; }
  [[nodiscard]] TypeHold hold_type() const { return TypeHold{type_}; }
  /// The length of the message, without gaps.
  [[nodiscard]] std::size_t bytes() const { return count_ * type_->size; }

  [[nodiscard]] bool contiguous() const {
    return type_->plan.empty() &&
           (type_->extent == static_cast<std::ptrdiff_t>(type_->size) || count_ <= 1);
  }
  /// Only if contiguous().
  [[nodiscard]] std::byte* data() const { return at(type_->true_lb); }

  [[nodiscard]] std::byte* at(std::ptrdiff_t offset) const {
    return handle_from<std::byte*>(bits_of(base_) + offset);
  }
  [[nodiscard]] Elements slice(std::ptrdiff_t first, std::size_t count) const {
    return {at(first * type_->extent), count, *type_};
  }

  [[nodiscard]] SendBuffer send_buffer() { return buffer<SendBuffer>(); }
  [[nodiscard]] RecvBuffer recv_buffer() { return buffer<RecvBuffer>(); }

  void pack(std::size_t offset, std::span<std::byte> out) override;
  void unpack(std::size_t offset, std::span<const std::byte> in) override;
  [[nodiscard]] std::optional<Strided> strided() const override;
  void list(std::size_t offset, std::size_t bytes, std::vector<Rows>& out) const override;

 private:
  template <class Buffer>
  Buffer buffer() {
    if (contiguous()) [[likely]]
      return {data(), bytes()};
    Buffer packed = Buffer::of_packer(*this, bytes());
    packed.layout = StridedPacker::layout;
    return packed;
  }

  /// All of the elements as one run. Only for a type with a plan.
  [[nodiscard]] Run as_run() const;

  std::byte* base_ = nullptr;
  std::size_t count_ = 0;
  const Datatype* type_ = nullptr;
};

/// Does locally what a message would do, for as many bytes as both sides have.
void copy(Elements from, Elements to);

}  // namespace tagwire::mpi
