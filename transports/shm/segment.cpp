#include "transports/shm/segment.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <string>
#include <vector>

#include "lib/base/clock.hpp"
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

}  // namespace

void prefer_this_numa_node(void* start, std::size_t size) {
  int policy = -1;
  unsigned node = 0;
  syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0);
  if (policy != MPOL_DEFAULT || getcpu(nullptr, &node) != 0) return;
  std::vector<std::uint64_t> nodes(node / 64 + 1);
  nodes.back() = std::uint64_t{1} << node % 64;
  syscall(SYS_mbind, start, size, MPOL_PREFERRED, nodes.data(), 64 * nodes.size() + 1, 0);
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

Mapping::Mapping(const Fd& memfd) {
  struct stat status {};
  checked(fstat(memfd.get(), &status), "inspect a shared-memory segment");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size < sizeof(Segment)) throw Error(Errc::unreachable, "its shared memory is too short");
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memfd.get(), 0);
  if (start == MAP_FAILED) throw_system_error("map shared memory (see ulimit -v)");
  bytes_ = {static_cast<std::byte*>(start), size};
}

Mapping::~Mapping() {
  if (*this) munmap(bytes_.data(), bytes_.size());
}

std::span<Lane> Mapping::rings() const {
  return {reinterpret_cast<Lane*>(bytes_.data() + sizeof(Segment)),
          std::min((bytes_.size() - sizeof(Segment)) / sizeof(Lane), max_rings)};
}

Fd create_memfd(std::uint64_t name) {
  reserve_standard_descriptors();
  return Fd{checked(memfd_create(memfd_name(name).c_str(), MFD_CLOEXEC), "create shared memory")};
}

bool grow_file(const Fd& file, std::size_t size) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    errno = EFBIG;
    return false;
  }
  return ftruncate(file.get(), static_cast<off_t>(size)) == 0;
}

Fd create_segment(std::uint64_t name, std::size_t rings) {
  Fd memfd = create_memfd(name);
  const std::size_t size = sizeof(Segment) + rings * sizeof(Lane);
  if (!grow_file(memfd, size)) throw_system_error("size shared memory (see ulimit -f)");
  const Mapping segment{memfd};
  prefer_this_numa_node(segment.operator->(), size);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&segment->inbox_mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
  return memfd;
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
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(&lane) % getpagesize();
  madvise(reinterpret_cast<std::byte*>(&lane) - lead, lead + sizeof lane, MADV_POPULATE_WRITE);
}

}  // namespace tagwire::shm
