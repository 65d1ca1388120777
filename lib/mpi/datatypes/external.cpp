// Packing in external32, the standard's portable form: big-endian, with fixed sizes.
#include "lib/mpi/datatypes/external.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>

#include "lib/mpi/datatypes/any_memory.hpp"
#include "lib/mpi/datatypes/derived.hpp"
#include "lib/mpi/datatypes/packing.hpp"

namespace tagwire::mpi {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(long double) == 16);

/// So many numbers of one kind, one after another.
struct Scalars {
  std::size_t count;
  std::size_t size;
  std::size_t external_size = size;
  bool is_signed = false;  ///< Matters only where the sizes differ.
  bool long_double = false;
};

template <class Visit>
void for_each_scalar(const Datatype& type, std::size_t count, const Visit& visit) {
  const MPI_Datatype handle = handle_of(type);
  if (type.size == 0) return;
  if (type.name == nullptr) {
    const auto& parts = static_cast<const Derived&>(type).parts;
    if (parts.size() == 1) return for_each_scalar(*parts[0].type, count * parts[0].count, visit);
    for (; count > 0; --count) {
      for (const auto& part : parts) for_each_scalar(*part.type, part.count, visit);
    }
  } else if (type.family == Family::pair && type.basic != Basic::double_double) {
    const std::size_t size = type.size - sizeof(int);
    const Scalars value{1, size, handle == MPI_LONG_INT ? 4 : size, true,
                        type.basic == Basic::long_double_int};
    for (; count > 0; --count) {
      visit(value);
      visit({1, sizeof(int)});
    }
  } else if (handle == MPI_LONG || handle == MPI_UNSIGNED_LONG || handle == MPI_WCHAR) {
    visit({count, type.size, type.size / 2, handle == MPI_LONG});
  } else {
    const std::size_t each = type.family == Family::complex || type.family == Family::pair ? 2 : 1;
    const std::size_t size = type.size / each;
    visit({count * each, size, size, false,
           type.basic == Basic::long_double || type.basic == Basic::complex_long_double});
  }
}

template <class From, class To>
void convert_in_place(std::byte* number) {
  From from{};
  std::memcpy(&from, number, sizeof from);
  const auto to = static_cast<To>(from);
  std::memcpy(number, &to, sizeof to);
}

void to_external(const Scalars& kind, std::byte* native, std::byte* external) {
  if (kind.long_double) convert_in_place<long double, Float128>(native);
  std::reverse_copy(native, native + kind.external_size, external);
}

void from_external(const Scalars& kind, std::byte* native, std::byte* external) {
  const bool negative = kind.is_signed && (external[0] & std::byte{0x80}) != std::byte{};
  std::fill_n(native, kind.size, negative ? std::byte{0xff} : std::byte{});
  std::reverse_copy(external, external + kind.external_size, native);
  if (kind.long_double) convert_in_place<Float128, long double>(native);
}

template <auto convert>
void convert_all(const Datatype& type, std::size_t count, std::byte* ours, std::byte* theirs) {
  for_each_scalar(type, count, [&](const Scalars& kind) {
    for (std::size_t i = 0; i < kind.count; ++i, ours += kind.size, theirs += kind.external_size)
      convert(kind, ours, theirs);
  });
}

bool check_datarep(Call& call, const char* datarep) {
  return call.check_pointer(datarep, "datarep") &&
         (std::string_view{datarep} == "external32" ||
          call.reject(MPI_ERR_UNSUPPORTED_DATAREP, "datarep '{}' is not external32", datarep));
}

/// `convert` is to_external or from_external. The data passes through a packed copy.
template <auto convert>
int pack_or_unpack(Call call, const char* datarep, const void* buffer, MPI_Count count,
                   MPI_Datatype type, const void* packed, MPI_Count size, MPI_Count* position) {
  Elements data;
  MutableBytes external;
  if (!check_datarep(call, datarep) || !call.check_elements(buffer, count, type, data) ||
      !take_packed(call, packed, size, position, data.count() * external_size(data.type()),
                   external)) {
    return call.error();
  }
  std::vector<std::byte> native(data.bytes());
  const Elements given = Elements::of_bytes(external.data(), external.size());
  std::vector<std::byte> mirror(on_gpu(given) ? external.size() : 0);
  constexpr bool packs = convert == to_external;
  Status status = packs ? pack_any(data, 0, native) : pack_any(given, 0, mirror);
  if (status.ok()) {
    convert_all<convert>(data.type(), data.count(), native.data(),
                         mirror.empty() ? external.data() : mirror.data());
    status = packs ? unpack_any(given, 0, mirror) : unpack_any(data, 0, native);
  }
  return end_packing(call, status, position, external);
}

int packed_size(Call call, const char* datarep, MPI_Count count, MPI_Datatype handle,
                MPI_Count* size) {
  const Datatype* type = nullptr;
  if (check_datarep(call, datarep) && call.check_count(count) &&
      call.check_datatype(handle, type) && call.check_pointer(size, "size") &&
      __builtin_mul_overflow(count, external_size(*type), size)) {
    *size = MPI_UNDEFINED;
  }
  return call.error();
}

}  // namespace

std::size_t external_size(const Datatype& type) {
  std::size_t bytes = 0;
  if (type.name != nullptr) {
    for_each_scalar(type, 1, [&](const Scalars& it) { bytes += it.count * it.external_size; });
  } else {
    for (const auto& part : static_cast<const Derived&>(type).parts)
      bytes += part.count * external_size(*part.type);
  }
  return bytes;
}

void to_external32(const Datatype& type, std::size_t count, std::byte* native,
                   std::byte* external) {
  convert_all<to_external>(type, count, native, external);
}

void from_external32(const Datatype& type, std::size_t count, std::byte* native,
                     std::byte* external) {
  convert_all<from_external>(type, count, native, external);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_EXTERNAL(c, Count)                                                                  \
  TAGWIRE_MPI(MPI_Pack_external##c)                                                                \
  (const char* datarep, const void* in, Count count, MPI_Datatype type, void* out, MPI_Aint size,  \
   MPI_Aint* position) {                                                                           \
    return pack_or_unpack<to_external>(Call{__func__}, datarep, in, count, type, out, size,        \
                                       position);                                                  \
  }                                                                                                \
  TAGWIRE_MPI(MPI_Unpack_external##c)                                                              \
  (const char* datarep, const void* in, MPI_Aint size, MPI_Aint* position, void* out, Count count, \
   MPI_Datatype type) {                                                                            \
    return pack_or_unpack<from_external>(Call{__func__}, datarep, out, count, type, in, size,      \
                                         position);                                                \
  }                                                                                                \
  TAGWIRE_MPI(MPI_Pack_external_size##c)                                                           \
  (const char* datarep, Count count, MPI_Datatype type, MPI_Aint* size) {                          \
    return packed_size(Call{__func__}, datarep, count, type, size);                                \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_EXTERNAL(, int)
DEFINE_EXTERNAL(_c, MPI_Count)

}  // namespace tagwire::mpi
