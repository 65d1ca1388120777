#include "transports/shm/segment.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <bit>
#include <string>
#include <vector>

#include "lib/base/standard_descriptors.hpp"
#include "tagwire/types.hpp"

namespace tagwire::shm {
namespace {

std::string memfd_name(std::uint64_t name) { return fmt::format("tagwire-{:016x}", name); }

std::string link_target(const std::string& path) {
  std::array<char, 64> target{};
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
}

MutableBytes from_start_of_page(void* start, std::size_t size) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(start) % getpagesize();
  return {static_cast<std::byte*>(start) - lead, lead + size};
}

}  // namespace

void prefer_this_numa_node(void* start, std::size_t size) {
  int policy = -1;
  unsigned node = 0;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0);
  if (policy != MPOL_DEFAULT || getcpu(nullptr, &node) != 0) return;
  std::vector<std::uint64_t> nodes(node / 64 + 1);
  nodes.back() = std::uint64_t{1} << node % 64;
  const MutableBytes pages = from_start_of_page(start, size);
  syscall(SYS_mbind, pages.data(), pages.size(), MPOL_PREFERRED, nodes.data(),
          64 * nodes.size() + 1, 0);
}

std::uint32_t Segment::take_ticket() {
  const std::uint32_t words = std::min(last_ticket.load(), reused_tickets - 1) / 64 + 1;
  for (std::uint32_t index = 0; index < words; ++index) {
    for (std::uint64_t bits = given_back[index]; bits != 0;) {
      if (given_back[index].compare_exchange_weak(bits, bits & (bits - 1))) {
        return index * 64 + static_cast<std::uint32_t>(std::countr_zero(bits));
      }
    }
  }
  return ++last_ticket;
}

void Segment::give_back(std::uint32_t ticket) {
  if (ticket >= reused_tickets) return;
  const std::uint64_t bit = std::uint64_t{1} << ticket % 64;
  left[ticket / 64] &= ~bit;
  given_back[ticket / 64] |= bit;
}

bool Segment::lock_inbox() {
  int result = pthread_mutex_trylock(&inbox_mutex);
  if (result == EBUSY) {
    // The holder may be stopped in a debugger, and a post must not wait for that.
    const timespec deadline = to_timespec(std::chrono::system_clock::now().time_since_epoch() +
                                          std::chrono::milliseconds{10});
    result = pthread_mutex_timedlock(&inbox_mutex, &deadline);
  }
  if (result != EOWNERDEAD) return result == 0;
  inbox_writer.recover(inbox);
  pthread_mutex_consistent(&inbox_mutex);
  return true;
}

void Segment::initialize() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&inbox_mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
}

MutableBytes map_part(const Fd& file, std::uint64_t offset, std::size_t size) {
  if (size == 0) return {};
  struct stat status {};
  checked(fstat(file.get(), &status), "inspect a shared-memory segment");
  const auto end = static_cast<std::uint64_t>(status.st_size);
  if (offset > end || size > end - offset) {
    throw Error(Errc::unreachable, "its shared memory is too short");
  }
  const std::size_t lead = offset % getpagesize();
  void* start = mmap(nullptr, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(),
                     static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) throw_system_error("map shared memory (see ulimit -v)");
  return {static_cast<std::byte*>(start) + lead, size};
}

void unmap_part(MutableBytes part) {
  if (part.empty()) return;
  const MutableBytes pages = from_start_of_page(part.data(), part.size());
  munmap(pages.data(), pages.size());
}

Fd create_memfd(std::uint64_t name, std::string_view label) {
  reserve_standard_descriptors();
  const std::string whole = memfd_name(name).append(label);
  return Fd{checked(memfd_create(whole.c_str(), MFD_CLOEXEC), "create shared memory")};
}

bool fits_file_size_limit(std::size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur) return true;
  errno = EFBIG;
  return false;
}

bool grow_file(const Fd& file, std::size_t size) {
  return fits_file_size_limit(size) && ftruncate(file.get(), static_cast<off_t>(size)) == 0;
}

Fd open_memfd(pid_t pid, const FileAddress& file) {
  // Success also vouches for the pid, so /proc must be that of our own PID namespace.
  if (link_target("/proc/self") != std::to_string(getpid())) return {};
  reserve_standard_descriptors();
  // O_PATH opens nothing, in case the pid is a stranger's and the descriptor a device or a pipe.
  const Fd path{
      open(fmt::format("/proc/{}/fd/{}", pid, file.descriptor).c_str(), O_PATH | O_CLOEXEC)};
  const std::string own_path = fmt::format("/proc/self/fd/{}", path.get());
  if (!link_target(own_path).starts_with("/memfd:" + memfd_name(file.name))) return {};
  return Fd{open(own_path.c_str(), O_RDWR | O_CLOEXEC)};
}

void prefault(Lane& lane) {
  const MutableBytes pages = from_start_of_page(&lane, sizeof lane);
  madvise(pages.data(), pages.size(), MADV_POPULATE_WRITE);
}

}  // namespace tagwire::shm
