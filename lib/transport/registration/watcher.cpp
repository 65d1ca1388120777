#include "lib/transport/registration/watcher.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "lib/base/standard_descriptors.hpp"

namespace tagwire::registration {
namespace {

std::mutex starting;
std::optional<Watcher*> the_watcher;

/// Before Linux 5.15 the kernel kept a flag for unmappings under way, not a count, and settle()
/// could miss the second of two. A later feature shows a kernel with backports.
bool counts_unmappings(const uffdio_api& api) {
  constexpr std::uint64_t exact_address_feature = 1U << 11U;
  utsname system{};
  uname(&system);
  return (api.features & exact_address_feature) != 0 || strverscmp(system.release, "5.15") >= 0;
}

Fd new_userfaultfd() {
  constexpr int flags = O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY;
  reserve_standard_descriptors();
  Fd events{static_cast<int>(syscall(SYS_userfaultfd, flags))};
  if (events || errno != EPERM) return events;
  // Since Linux 6.1 a container that is denied the system call can be given this device.
  const Fd device{open("/dev/userfaultfd", O_RDWR | O_CLOEXEC)};
  constexpr unsigned long new_descriptor = _IO(0xAA, 0);  // USERFAULTFD_IOC_NEW
  return device ? Fd{ioctl(device.get(), new_descriptor, flags)} : Fd{};
}

bool ask_for_events(const Fd& events) {
  uffdio_api api{};
  api.api = UFFD_API;
  api.features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE;
  return ioctl(events.get(), UFFDIO_API, &api) == 0 && counts_unmappings(api);
}

// No page is ever protected, so no fault comes to us, not even the kernel's own in a read(). In the
// other modes a first touch would, and there the kernel's would fail.
bool subscribe(const Fd& events, Range range) {
  uffdio_register request{};
  request.range = {range.start, range.end - range.start};
  request.mode = UFFDIO_REGISTER_MODE_WP;
  return ioctl(events.get(), UFFDIO_REGISTER, &request) == 0;
}

/// The whole mappings that hold `range`, if all can be watched. The kernel would watch any shared
/// memory, but says nothing when its file is truncated or has a hole punched.
std::optional<Range> watchable_mappings(Range range) {
  reserve_standard_descriptors();
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> maps{
      std::fopen("/proc/thread-self/maps", "re"), std::fclose};
  if (!maps) return std::nullopt;
  Range whole{range.start, range.start};
  Range mapping{};
  std::uint64_t inode = 0;
  std::array<char, 5> mode{};
  unsigned major = 0;
  unsigned minor = 0;
  std::array<char, 128> name{};
  while (std::fscanf(
             maps.get(), "%" SCNxPTR "-%" SCNxPTR " %4s %*x %x:%x %" SCNu64 "%127[^\n]%*[^\n]",
             &mapping.start, &mapping.end, mode.data(), &major, &minor, &inode, name.data()) >= 6) {
    if (mapping.end <= whole.end) continue;
    // MAP_HUGETLB makes a file, but one to which nobody has a descriptor.
    const bool is_huge =
        major == 0 && std::string_view{name.data()}.ends_with(" /anon_hugepage (deleted)");
    const bool watchable = mode[3] == 'p' && ((major | minor | inode) == 0 || is_huge);
    if (mapping.start > whole.end || !watchable) break;
    whole = {std::min(whole.start, mapping.start), mapping.end};
    if (whole.end >= range.end) return whole;
  }
  return std::nullopt;
}

}  // namespace

std::string_view Watcher::obstacle() {
  const Fd events = new_userfaultfd();
  if (!events) return "userfaultfd is refused, as it is in most containers";
  if (!ask_for_events(events)) return "userfaultfd can miss an unmapping before Linux 5.15";
  const auto size = static_cast<std::size_t>(getpagesize());
  void* page = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) return {};
  const Range range = range_of({static_cast<std::byte*>(page), size});
  const bool is_listed = watchable_mappings(range).has_value();
  const bool is_watched = subscribe(events, range);
  // The unmapping of a watched page would wait for a reader.
  uffdio_range whole{range.start, size};
  if (!is_watched || ioctl(events.get(), UFFDIO_UNREGISTER, &whole) == 0) munmap(page, size);
  if (!is_watched) return "userfaultfd has no write-protect mode, as on arm64 before Linux 6.10";
  return is_listed ? "" : "/proc cannot be read";
}

Watcher* Watcher::shared() {
  // A child has no reader, and its copy of the descriptor would act on the parent's memory.
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { starting.lock(); }, [] { starting.unlock(); },
                     [] {
                       if (Watcher* parents = the_watcher.value_or(nullptr))
                         parents->events_.reset();
                       the_watcher.reset();
                       starting.unlock();
                     });
  const std::lock_guard lock{starting};
  if (!the_watcher) the_watcher = start();
  return *the_watcher;
}

Watcher* Watcher::start() {
  Fd events = new_userfaultfd();
  if (!events || !ask_for_events(events)) return nullptr;
  std::unique_ptr<Watcher> watcher{new Watcher{std::move(events)}};
  const auto run = [](void* self) -> void* {
    static_cast<Watcher*>(self)->read_events();
    return nullptr;
  };
  pthread_t reader{};
  if (const SignalsBlocked blocked; pthread_create(&reader, nullptr, run, watcher.get()) != 0) {
    return nullptr;
  }
  pthread_setname_np(reader, "tagwire-memory");
  pthread_detach(reader);
  watcher->await_reader();
  return watcher.release();
}

bool Watcher::watch(Range range) {
  // Watching part of a mapping would split it, and the application's mremap() of it would fail.
  const std::optional<Range> whole = watchable_mappings(range);
  return whole && subscribe(events_, *whole);
}

bool Watcher::settle() const {
  // An address is free for another thread to map before its event is even queued. From before that
  // until the event has been read, this request fails with EAGAIN instead of for being empty.
  uffdio_writeprotect nothing{};
  if (ioctl(events_.get(), UFFDIO_WRITEPROTECT, &nothing) == 0 || errno != EINVAL) return false;
  await_reader();
  return true;
}

void Watcher::await_reader() const {
  const std::uint64_t phase = phase_;
  while (phase % 2 == 1 && phase_ == phase) sched_yield();
}

// An unmapping thread waits for this one, perhaps inside the allocator: no allocation and no lock.
void Watcher::read_events() {
  std::array<uffd_msg, 16> messages{};
  pollfd readable{events_.get(), POLLIN, 0};
  for (;;) {
    ++phase_;
    poll(&readable, 1, -1);
    ++phase_;
    const ssize_t size = read(events_.get(), messages.data(), sizeof messages);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (size <= 0) break;
    for (const uffd_msg& message : std::span{messages}.first(size / sizeof(uffd_msg))) {
      if (message.event == UFFD_EVENT_REMAP) {
        losses_.record({message.arg.remap.from, message.arg.remap.from + message.arg.remap.len});
      } else {
        losses_.record({message.arg.remove.start, message.arg.remove.end});
      }
    }
  }
  // The application has closed the descriptor, and settle() fails from now on.
  losses_.record(all_memory);
  ++phase_;
}

}  // namespace tagwire::registration
