// Packed data, which is just a message's bytes, and how many basic elements such bytes hold.
#include "lib/mpi/datatypes/packing.hpp"

#include <optional>

#include "lib/mpi/datatypes/any_memory.hpp"
#include "lib/mpi/datatypes/derived.hpp"
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/numbers.hpp"

namespace tagwire::mpi {
namespace {

using Measure = std::size_t Datatype::*;

/// Converts an amount of a message from bytes to basic elements, or back. Nothing if it ends inside
/// one.
std::optional<std::size_t> convert(std::size_t amount, const Datatype& type, Measure from,
                                   Measure to) {
  if (amount == 0) return 0;
  if (type.*from == 0) return std::nullopt;
  std::size_t result = amount / type.*from * type.*to;
  amount %= type.*from;
  if (amount == 0) return result;
  if (type.family == Family::pair && type.name != nullptr) {
    Datatype value;
    value.size = type.basic == Basic::double_double ? sizeof(double) : type.size - sizeof(int);
    return amount == value.*from ? std::optional{result + value.*to} : std::nullopt;
  }
  if (type.name != nullptr) return std::nullopt;
  for (const auto& [part, count] : static_cast<const Derived&>(type).parts) {
    if (amount <= count * (*part).*from) {
      const auto rest = convert(amount, *part, from, to);
      return rest ? std::optional{result + *rest} : std::nullopt;
    }
    amount -= count * (*part).*from;
    result += count * (*part).*to;
  }
  return std::nullopt;
}

template <class Count>
int get_elements(Call call, const MPI_Status* status, MPI_Datatype datatype, Count* count) {
  const Datatype* type = nullptr;
  if (call.check_pointer(status, "status") && call.check_datatype(datatype, type) &&
      call.check_pointer(count, "count")) {
    const auto elements =
        convert(length_in(*status), *type, &Datatype::size, &Datatype::basic_elements);
    *count = narrowed<Count>(elements.value_or(SIZE_MAX));
  }
  return call.error();
}

int set_elements(Call call, MPI_Status* status, MPI_Datatype datatype, MPI_Count count) {
  const Datatype* type = nullptr;
  if (call.check_pointer(status, "status") && call.check_datatype(datatype, type) &&
      call.check_count(count)) {
    const std::size_t bytes =
        convert(count, *type, &Datatype::basic_elements, &Datatype::size).value_or(0);
    set_length_in(*status, bytes);
  }
  return call.error();
}

template <class Count>
int pack_size(Call call, Count count, MPI_Datatype datatype, MPI_Comm comm, Count* size) {
  const Datatype* type = nullptr;
  if (call.enter(comm) && call.check_count(count) && call.check_datatype(datatype, type) &&
      call.check_pointer(size, "size") && __builtin_mul_overflow(count, type->size, size)) {
    *size = MPI_UNDEFINED;
  }
  return call.error();
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
#define DEFINE_PACKING(c, Count)                                                                   \
  TAGWIRE_MPI(MPI_Pack##c)                                                                         \
  (const void* in, Count count, MPI_Datatype type, void* out, Count size, Count* position,         \
   MPI_Comm comm) {                                                                                \
    Call call{__func__};                                                                           \
    Elements data;                                                                                 \
    MutableBytes packed;                                                                           \
    if (call.enter(comm) && call.check_elements(in, count, type, data) &&                          \
        take_packed(call, out, size, position, data.bytes(), packed)) {                            \
      if (gpu::driver != nullptr)                                                                  \
        return end_packing(call, copy_any(data, Elements::of_bytes(packed.data(), packed.size())), \
                           position, packed);                                                      \
      data.pack(0, packed);                                                                        \
    }                                                                                              \
    return call.error();                                                                           \
  }                                                                                                \
  TAGWIRE_MPI(MPI_Unpack##c)                                                                       \
  (const void* in, Count size, Count* position, void* out, Count count, MPI_Datatype type,         \
   MPI_Comm comm) {                                                                                \
    Call call{__func__};                                                                           \
    Elements room;                                                                                 \
    MutableBytes packed;                                                                           \
    if (call.enter(comm) && call.check_elements(out, count, type, room) &&                         \
        take_packed(call, in, size, position, room.bytes(), packed)) {                             \
      if (gpu::driver != nullptr)                                                                  \
        return end_packing(call, copy_any(Elements::of_bytes(packed.data(), packed.size()), room), \
                           position, packed);                                                      \
      room.unpack(0, packed);                                                                      \
    }                                                                                              \
    return call.error();                                                                           \
  }                                                                                                \
  TAGWIRE_MPI(MPI_Pack_size##c)(Count count, MPI_Datatype type, MPI_Comm comm, Count * size) {     \
    return pack_size(Call{__func__}, count, type, comm, size);                                     \
  }

#define DEFINE_ELEMENTS(suffix, Count)                          \
  TAGWIRE_MPI(MPI_Get_elements##suffix)                         \
  (const MPI_Status* status, MPI_Datatype type, Count* count) { \
    return get_elements(Call{__func__}, status, type, count);   \
  }                                                             \
  TAGWIRE_MPI(MPI_Status_set_elements##suffix)                  \
  (MPI_Status * status, MPI_Datatype type, Count count) {       \
    return set_elements(Call{__func__}, status, type, count);   \
  }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_PACKING(, int)
DEFINE_PACKING(_c, MPI_Count)
DEFINE_ELEMENTS(, int)
DEFINE_ELEMENTS(_c, MPI_Count)
DEFINE_ELEMENTS(_x, MPI_Count)

}  // namespace tagwire::mpi
