// What the library assumes of a Fortran compiler: gfortran's defaults, which the predefined types
// and the logical operations are built for. So setting them succeeds only with the same values.
#include <array>
#include <atomic>
#include <bit>
#include <cstring>

#include "lib/mpi/call.hpp"
#include "lib/mpi/environment/info.hpp"

namespace tagwire::mpi {
namespace {

Info fortran_properties() {
  Info info{{{"mpi_logical_size", "4"},
             {"mpi_integer_size", "4"},
             {"mpi_real_size", "4"},
             {"mpi_double_precision_size", "8"}}};
  for (const char* type :
       {"logical1", "logical2", "logical4", "logical8", "logical16", "integer1", "integer2",
        "integer4", "integer8", "integer16", "real2", "real4", "real8", "real16", "complex4",
        "complex8", "complex16", "complex32", "double_complex"}) {
    info.set(fmt::format("mpi_{}_supported", type), "true");
  }
  return info;
}

// A logical of any size is the start of one of these.
static_assert(std::endian::native == std::endian::little);
constexpr std::array<char, 16> true_bytes{1};
constexpr std::array<char, 16> false_bytes{};

bool check_logicals(Call& call, int size, const void* logical_true, const void* logical_false) {
  return ((size > 0 && size <= 16 && std::has_single_bit(static_cast<unsigned>(size))) ||
          call.reject(MPI_ERR_ARG, "logical_size {} is not 1, 2, 4, 8 or 16", size)) &&
         call.check_pointer(logical_true, "logical_true") &&
         call.check_pointer(logical_false, "logical_false");
}

}  // namespace

TAGWIRE_MPI(MPI_Abi_get_fortran_info)(MPI_Info* info) {
  Call call{__func__};
  return give_info(call, fortran_properties(), info);
}

TAGWIRE_MPI(MPI_Abi_set_fortran_info)(MPI_Info info) {
  static std::atomic<bool> set;
  Call call{__func__};
  Info given;
  if (!check_hints(call, info, given)) return call.error();
  // Which optional types a compiler has changes nothing here.
  for (const auto& [key, ours] : fortran_properties().entries) {
    const std::string* theirs = given.find(key);
    if (key.ends_with("_size") && theirs != nullptr && *theirs != ours)
      return call.fail(MPI_ERR_ABI, "{} is {} in this library, not {}", key, ours, *theirs);
  }
  return set.exchange(true) ? call.fail(MPI_ERR_ABI, "the properties have been set before")
                            : MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Abi_get_fortran_booleans)
(int logical_size, void* logical_true, void* logical_false, int* is_set) {
  Call call{__func__};
  if (!check_logicals(call, logical_size, logical_true, logical_false)) return call.error();
  std::memcpy(logical_true, true_bytes.data(), logical_size);
  std::memcpy(logical_false, false_bytes.data(), logical_size);
  return call.give(is_set, 1, "is_set");
}

TAGWIRE_MPI(MPI_Abi_set_fortran_booleans)
(int logical_size, void* logical_true, void* logical_false) {
  static std::atomic<bool> set;
  Call call{__func__};
  if (!check_logicals(call, logical_size, logical_true, logical_false)) return call.error();
  if (std::memcmp(logical_true, true_bytes.data(), logical_size) != 0 ||
      std::memcmp(logical_false, false_bytes.data(), logical_size) != 0) {
    return call.fail(MPI_ERR_ABI, ".TRUE. is 1 and .FALSE. is 0 in this library");
  }
  return set.exchange(true) ? call.fail(MPI_ERR_ABI, "the booleans have been set before")
                            : MPI_SUCCESS;
}

}  // namespace tagwire::mpi
