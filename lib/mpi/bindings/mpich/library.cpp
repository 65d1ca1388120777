// Finding libmpi_abi's functions, and the translations that are too long to be inline.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "lib/mpi/bindings/mpich/arguments.hpp"

namespace tagwire::mpi::mpich {

Directories directories;
Library library;

namespace {

/// By name, since the linker would find this library's own.
[[gnu::constructor]] void find_functions() {
  directories = tagwire_mpi_directories();
  void* standard = dlopen("libmpi_abi.so.1", RTLD_LAZY | RTLD_NOLOAD);
  auto* place = reinterpret_cast<void**>(&library);
  for (const char* name = library_names; *name != '\0'; name += std::strlen(name) + 1) {
    if (standard != nullptr && (*place++ = dlsym(standard, name)) != nullptr) continue;
    std::fprintf(stderr, "tagwire: libmpi.so.12 cannot use libmpi_abi.so.1: %s\n", dlerror());
    std::abort();
  }
}

/// MPICH has two classes for a death where we have one: this, and MPI_ERR_PROC_ABORTED. Its other
/// two classes of fault tolerance have our values.
constexpr int their_proc_failed = 101;
static_assert(MPIX_ERR_PROC_FAILED_PENDING == 102 && MPIX_ERR_REVOKED == 103);

bool expects_proc_failed() {
  const char* enabled = std::getenv("MPIR_CVAR_ENABLE_FT");
  return (enabled != nullptr && std::strcmp(enabled, "1") == 0) || tagwire_mpi_program_uses_ulfm();
}

}  // namespace

int look_up(std::span<const Pair> pairs, int Pair::*from, int Pair::*to, int value) {
  const auto found = std::ranges::find(pairs, value, from);
  if (found != pairs.end()) return (*found).*to;
  for (auto taken = std::ranges::find(pairs, value, to); taken != pairs.end();
       taken = std::ranges::find(pairs, value, to))
    value = (*taken).*from;
  return value;
}

int look_up_bits(std::span<const Pair> pairs, int Pair::*from, int Pair::*to, int bits) {
  int result = 0;
  for (const Pair& pair : pairs) {
    result |= (bits & pair.*from) != 0 ? pair.*to : 0;
    bits &= ~(pair.*from);
  }
  return bits == 0 ? result : result | no_constant;
}

int Error::in(int code) {
  if (code == their_proc_failed) return MPIX_ERR_PROC_FAILED;
  if (code < last.ours) return Enumeration::in(code);
  return code >= last.theirs ? code - shift : code - last.theirs + 1 + INT_MAX;
}

int Error::failure_out(int code) {
  if (code == MPIX_ERR_PROC_FAILED && expects_proc_failed()) return their_proc_failed;
  if (code < last.ours) return Enumeration::out(code);
  return code - last.ours <= INT_MAX - last.theirs ? code + shift
                                                   : code - INT_MAX + last.theirs - 1;
}

MPI_Status load_length(const Status& status) {
  const std::uint32_t high = status.length_high_and_cancelled;
  MPI_Status ours{};
  set_length_in(ours, std::size_t{high >> 1} << 32 | status.length_low);
  ours.MPI_internal[cancelled_word] = static_cast<int>(high & 1);
  return ours;
}

StatusesOut::StatusesOut(Status* theirs, int size)
    : theirs_(theirs), ours_(is_ignored(theirs) ? 0 : size) {
  for (MPI_Status& each : ours_.elements()) clear(each);
}

StatusesOut::~StatusesOut() {
  Status* theirs = theirs_;
  for (const MPI_Status& each : ours_.elements()) store(each, *theirs++);
}

}  // namespace tagwire::mpi::mpich
