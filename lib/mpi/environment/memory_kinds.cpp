#include "lib/mpi/environment/memory_kinds.hpp"

#include <algorithm>
#include <sstream>

#include "lib/base/parse.hpp"
#include "lib/mpi/binding_support.hpp"
#include "lib/mpi/environment/session.hpp"
#include "lib/runtime/gpu.hpp"

namespace tagwire::mpi {
namespace {

constexpr std::string_view kinds_key = "mpi_memory_alloc_kinds";

/// Empty if there is no driver. Programs also ask before MPI_Init, which reports a bad setting.
std::string_view gpu_kind() {
  try {
    static const gpu::Driver* const driver =
        detail::find_gpu_driver(Settings::from_environment()).driver;
    return driver != nullptr ? driver->name() : "";
  } catch (const Error&) {
    return "";
  }
}

/// With each restrictor, since programs look for the very word.
std::string usual_kinds() {
  const std::string_view gpu = gpu_kind();
  return gpu.empty() ? "mpi,system"
                     : fmt::format("mpi,system,{0},{0}:device,{0}:managed,{0}:host", gpu);
}

std::vector<std::string> kinds_in(const std::string& list) {
  std::vector<std::string> kinds;
  std::istringstream items{list};
  for (std::string item; std::getline(items, item, ',');) kinds.emplace_back(trimmed(item));
  return kinds;
}

bool lists_kind(const std::string& list, const std::string& kind) {
  return std::ranges::count(kinds_in(list), kind) > 0;
}

bool is_supported_kind(const std::string& kind) {
  return lists_kind(usual_kinds() + ",mpi:alloc_mem,mpi:win_allocate,mpi:win_allocate_shared",
                    lowered(kind));
}

}  // namespace

void set_memory_kinds(Info& info, const Info& request) {
  std::string list = usual_kinds();
  const std::string* requested = request.find(kinds_key);
  for (const std::string& kind : kinds_in(requested != nullptr ? *requested : "")) {
    if (is_supported_kind(kind) && !lists_kind(list, kind) &&
        list.size() + 1 + kind.size() < MPI_MAX_INFO_VAL) {
      list += ',' + kind;
    }
  }
  info.set(kinds_key, list);
}

Info with_memory_kinds(Info hints, MPI_Session session) {
  Communicator* const* holder = sessions.find(session);
  set_memory_kinds(hints, holder != nullptr ? (*holder)->hints : Info{});
  return hints;
}

void adopt_asserted_kinds(Info& kept, const Info& given) {
  const std::string* list = given.find(asserted_kinds_key);
  if (list != nullptr && std::ranges::all_of(kinds_in(*list), is_supported_kind))
    kept.set(asserted_kinds_key, *list);
}

extern "C" bool tagwire_mpi_supports_gpu(const char* kind) { return gpu_kind() == kind; }

extern "C" TAGWIRE_API int MPIX_Query_cuda_support() { return tagwire_mpi_supports_gpu("cuda"); }
extern "C" TAGWIRE_API int MPIX_Query_rocm_support() { return tagwire_mpi_supports_gpu("rocm"); }
extern "C" TAGWIRE_API int MPIX_Query_hip_support() { return tagwire_mpi_supports_gpu("rocm"); }

}  // namespace tagwire::mpi
