#include "faults.hpp"

#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>

namespace {

std::atomic<unsigned> stutters;

/// Leaves out the nameless files behind shared memory.
bool is_stored(int fd) {
  struct stat about {};
  return fstat(fd, &about) == 0 && S_ISREG(about.st_mode) && about.st_nlink > 0;
}

int fail_with(int error) {
  errno = error;
  return error != 0 ? -1 : 0;
}

int fault_of(int fd, int error) {
  if ((error == 0 && !faults.stutter) || !is_stored(fd)) return 0;
  return faults.stutter && ++stutters % 3 == 0 ? EINTR : error;
}

ssize_t move_bytes(long call, int fd, void* data, std::size_t size, off_t offset) {
  if (call == SYS_pwrite64 && faults.die_in_write) std::raise(SIGKILL);
  if (faults.yield) sched_yield();
  const int error = fault_of(fd, call == SYS_pwrite64 ? faults.write_error : faults.read_error);
  if (error == EINTR || (error != 0 && offset >= faults.from && offset < faults.to))
    return fail_with(error);
  if (faults.stutter) size = std::min<std::size_t>(size, 1 + stutters * 37 % 500);
  if (error != 0 && offset < faults.from) size = std::min<std::size_t>(size, faults.from - offset);
  return syscall(call, fd, data, size, offset);
}

}  // namespace

extern "C" {

[[gnu::visibility("default")]] ssize_t pwrite64(int fd, const void* data, size_t size, off_t at) {
  return move_bytes(SYS_pwrite64, fd, const_cast<void*>(data), size, at);
}

[[gnu::visibility("default")]] ssize_t pread64(int fd, void* data, size_t size, off_t at) {
  return move_bytes(SYS_pread64, fd, data, size, at);
}

// No test needs to wait for a disk.
[[gnu::visibility("default")]] int fsync(int fd) {
  return fail_with(fault_of(fd, faults.sync_error));
}

[[gnu::visibility("default")]] int ftruncate64(int fd, off_t size) noexcept {
  const int error = fault_of(fd, faults.resize_error);
  return error != 0 ? fail_with(error) : syscall(SYS_ftruncate, fd, size);
}

// As in Linux, the descriptor is gone whatever the result.
[[gnu::visibility("default")]] int close(int fd) {
  const bool fails = faults.close_error != 0 && is_stored(fd);
  const int result = syscall(SYS_close, fd);
  return fails ? fail_with(faults.close_error) : result;
}
}
