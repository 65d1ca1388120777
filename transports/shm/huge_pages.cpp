#include "transports/shm/huge_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "lib/base/standard_descriptors.hpp"
#include "lib/base/system.hpp"

namespace tagwire::shm {
namespace {

/// MADV_COLLAPSE, of Linux 6.1, which older headers lack.
constexpr int advice_to_collapse = 25;
/// With larger ones, as on kernels with 64 KiB pages, a collapse would stall for too long.
constexpr std::size_t huge_page_size = 2 << 20;

/// A collapse would override the administrator's "never".
bool huge_pages_are_on() {
  const std::string directory = "/sys/kernel/mm/transparent_hugepage/";
  std::string modes;
  std::size_t size = 0;
  std::getline(std::ifstream{directory + "enabled"}, modes);
  std::ifstream{directory + "hpage_pmd_size"} >> size;
  return size == huge_page_size && modes.find("[never]") == std::string::npos;
}

/// mincore() would also count the zero page, and pages that a forked child shares.
bool is_resident_and_own(const Fd& pagemap, std::uintptr_t start) {
  constexpr std::uint64_t present_and_exclusive = std::uint64_t{1} << 63 | std::uint64_t{1} << 56;
  const auto page_size = static_cast<std::size_t>(getpagesize());
  std::vector<std::uint64_t> pages(huge_page_size / page_size);
  const std::size_t size = pages.size() * sizeof pages[0];
  const auto offset = static_cast<off_t>(start / page_size * sizeof pages[0]);
  return pread(pagemap.get(), pages.data(), size, offset) == static_cast<ssize_t>(size) &&
         std::ranges::all_of(pages, [](std::uint64_t page) {
           return (page & present_and_exclusive) == present_and_exclusive;
         });
}

}  // namespace

std::size_t collapse_into_huge_pages(Bytes buffer) {
  reserve_standard_descriptors();
  if (!huge_pages_are_on()) return 0;
  const Fd pagemap{open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)};
  const auto first = reinterpret_cast<std::uintptr_t>(buffer.data());
  std::size_t collapsed = 0;
  for (std::uintptr_t start = first - first % huge_page_size; start < first + buffer.size();
       start += huge_page_size) {
    if (!is_resident_and_own(pagemap, start)) continue;
    if (madvise(reinterpret_cast<void*>(start), huge_page_size, advice_to_collapse) == 0) {
      ++collapsed;
    } else if (errno == ENOMEM) {
      break;  // Each further try would compact memory in vain.
    }
  }
  return collapsed;
}

}  // namespace tagwire::shm
