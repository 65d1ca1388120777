// Leads libibverbs's system calls to the fake kernel, and passes on all others. The functions get
// their names by label, which neither the headers nor _FILE_OFFSET_BITS can change.
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "adapter.hpp"
#include "kernel.hpp"

extern "C" {
int hooked_socket(int family, int type, int protocol) asm("socket");
int hooked_stat(const char* path, struct stat* status) asm("stat");
int hooked_open(const char* path, int flags, mode_t mode) asm("open");
int hooked_close(int descriptor) asm("close");
ssize_t hooked_write(int descriptor, const void* bytes, size_t size) asm("write");
int hooked_ioctl(int descriptor, unsigned long request, void* argument) asm("ioctl");
}

namespace {

std::array<std::atomic<bool>, 4096> devices;

bool is_device(int descriptor) {
  return static_cast<std::size_t>(descriptor) < devices.size() && devices[descriptor];
}

bool is_device(const char* path) { return std::strcmp(path, "/dev/infiniband/uverbs0") == 0; }

int refuse(int error) {
  errno = error;
  return -1;
}

}  // namespace

// Without netlink the library looks for devices in SYSFS_PATH.
int hooked_socket(int family, int type, int protocol) {
  if (family == AF_NETLINK && protocol == NETLINK_RDMA) return refuse(EPROTONOSUPPORT);
  return static_cast<int>(syscall(SYS_socket, family, type, protocol));
}

int hooked_stat(const char* path, struct stat* status) {
  return fstatat(AT_FDCWD, is_device(path) ? "/dev/null" : path, status, 0);
}

int hooked_open(const char* path, int flags, mode_t mode) {
  const int opened = openat(AT_FDCWD, is_device(path) ? "/dev/null" : path, flags, mode);
  if (opened >= 0 && is_device(path)) devices.at(opened) = true;
  return opened;
}

int hooked_close(int descriptor) {
  if (is_device(descriptor)) {
    devices[descriptor] = false;
    model::Adapter& adapter = model::Adapter::instance();
    const std::lock_guard lock{adapter.mutex};
    for (const int ours : adapter.contexts[descriptor].descriptors) syscall(SYS_close, ours);
    adapter.contexts.erase(descriptor);
  }
  return static_cast<int>(syscall(SYS_close, descriptor));
}

ssize_t hooked_write(int descriptor, const void* bytes, size_t size) {
  if (!is_device(descriptor)) return syscall(SYS_write, descriptor, bytes, size);
  model::Adapter& adapter = model::Adapter::instance();
  const std::lock_guard lock{adapter.mutex};
  const int error = model::serve(adapter.contexts[descriptor], descriptor,
                                 {static_cast<const std::uint8_t*>(bytes), size});
  return error != 0 ? refuse(error) : static_cast<ssize_t>(size);
}

// Without ioctls the library sends every command by write.
int hooked_ioctl(int descriptor, unsigned long request, void* argument) {
  if (is_device(descriptor)) return refuse(ENOTTY);
  return static_cast<int>(syscall(SYS_ioctl, descriptor, request, argument));
}

// The model works on the process's own memory, which a fork leaves where it is.
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }
