#include "meters.hpp"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <thread>
#include <vector>

namespace {
thread_local std::uint64_t allocated = 0;
}

#ifndef __SANITIZE_ADDRESS__  // Which has its own allocator.
// NOLINTBEGIN(readability-identifier-naming): glibc's names for its own allocator.
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);

void* malloc(std::size_t size) { return ++allocated, __libc_malloc(size); }
void* calloc(std::size_t count, std::size_t size) {
  return ++allocated, __libc_calloc(count, size);
}
void* realloc(void* old, std::size_t size) { return ++allocated, __libc_realloc(old, size); }
void* aligned_alloc(std::size_t alignment, std::size_t size) {
  return ++allocated, __libc_memalign(alignment, size);
}
}
// NOLINTEND(readability-identifier-naming)
#endif

namespace tagwire::test {
namespace {

std::atomic<std::uint64_t> calls = 0;

std::vector<sock_filter> filter() {
  constexpr sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  constexpr sock_filter notify = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
  std::vector<sock_filter> code{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 0, 1),
      allow,
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 1, 0),
      notify,
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
  };
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    if (std::filesystem::read_symlink(entry).parent_path() != "/dev/infiniband") continue;
    const std::uint32_t descriptor = std::stoul(entry.path().filename());
    code.insert(code.end(), {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, descriptor, 0, 1), allow});
  }
  code.push_back(notify);
  return code;
}

}  // namespace

std::uint64_t allocations() { return allocated; }
std::uint64_t system_calls() { return calls; }

void with_system_calls_counted(const std::function<void()>& body) {
  std::vector<sock_filter> code = filter();
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  std::atomic<int> listener = 0;
  const std::jthread watched{[&] {
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    listener =
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
    body();
  }};
  while (listener == 0) std::this_thread::yield();
  ASSERT_GT(listener, 0);
  // The listener hangs up when the thread has gone.
  for (pollfd news{listener, POLLIN, 0}; poll(&news, 1, -1) < 0 || (news.revents & POLLIN) != 0;) {
    seccomp_notif call{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    ++calls;
    seccomp_notif_resp answer{call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
  close(listener);
}

}  // namespace tagwire::test
