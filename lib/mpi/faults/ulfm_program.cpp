#include "lib/mpi/faults/ulfm_program.hpp"

#include <link.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "lib/mpi/binding_support.hpp"

namespace tagwire::mpi {
namespace {

constinit std::atomic<bool> ulfm_was_called = false;

/// The names of all that a loaded object imports and exports.
std::string_view dynamic_names_of(const dl_phdr_info& object) {
  std::uintptr_t start = 0;
  std::size_t size = 0;
  // NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as integers.
  for (const auto* part = object.dlpi_phdr; part != object.dlpi_phdr + object.dlpi_phnum; ++part) {
    if (part->p_type != PT_DYNAMIC) continue;
    for (const auto* entry = reinterpret_cast<const ElfW(Dyn)*>(object.dlpi_addr + part->p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_STRTAB) start = entry->d_un.d_ptr;
      if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
    }
  }
  // The loader does not relocate an entry that it cannot write.
  if (start < object.dlpi_addr) start += object.dlpi_addr;
  return {reinterpret_cast<const char*>(start), size};
  // NOLINTEND(performance-no-int-to-ptr)
}

bool names_a_ulfm_call(const dl_phdr_info& object) {
  constexpr std::array<std::string_view, 9> calls{"revoke",     "is_revoked", "shrink",
                                                  "ishrink",    "agree",      "iagree",
                                                  "get_failed", "ack_failed", "failure_"};
  // MPI's own libraries name them all.
  const std::string_view path = object.dlpi_name;
  if (path.substr(path.rfind('/') + 1).starts_with("libmpi")) return false;
  const std::string_view names = dynamic_names_of(object);
  for (const std::string_view prefix : {"MPIX_Comm_", "mpix_comm_"}) {
    for (auto at = names.find(prefix); at != std::string_view::npos; at = names.find(prefix, at)) {
      at += prefix.size();
      const auto follows = [&](std::string_view call) {
        return names.substr(at).starts_with(call);
      };
      if (std::ranges::any_of(calls, follows)) return true;
    }
  }
  return false;
}

}  // namespace

bool program_uses_ulfm() {
  if (ulfm_was_called.load(std::memory_order_relaxed)) return true;
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* /*unused*/) {
    return names_a_ulfm_call(*object) ? 1 : 0;
  };
  static const bool is_linked = dl_iterate_phdr(visit, nullptr) != 0;
  return is_linked;
}

void note_ulfm_call() { ulfm_was_called.store(true, std::memory_order_relaxed); }

bool tagwire_mpi_program_uses_ulfm() { return program_uses_ulfm(); }

}  // namespace tagwire::mpi
