#include "lib/transport/registration/watcher.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <mutex>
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

Fd open_events() {
  reserve_standard_descriptors();
  Fd events{
      static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | UFFD_USER_MODE_ONLY))};
  uffdio_api api{};
  api.api = UFFD_API;
  api.features = UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP | UFFD_FEATURE_EVENT_REMOVE;
  if (!events || ioctl(events.get(), UFFDIO_API, &api) != 0 || !counts_unmappings(api)) return {};
  return events;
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
    const bool watchable =
        mode[3] == 'p'
            ? (major | minor | inode) == 0
            : std::string_view{name.data()}.ends_with(watchable_memfd_suffix() + " (deleted)");
    if (mapping.start > whole.end || !watchable) break;
    whole = {std::min(whole.start, mapping.start), mapping.end};
    if (whole.end >= range.end) return whole;
  }
  return std::nullopt;
}

}  // namespace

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
  Fd events = open_events();
  if (!events) return nullptr;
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
  if (!whole) return false;
  // No page is ever protected, so no fault comes here, not even the kernel's own in a read().
  uffdio_register request{};
  request.range = {whole->start, whole->end - whole->start};
  request.mode = UFFDIO_REGISTER_MODE_WP;
  return ioctl(events_.get(), UFFDIO_REGISTER, &request) == 0;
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

Range Watcher::loss(std::uint64_t number) const {
  const Slot& slot = ring_[number % losses_kept];
  const Range range{slot.start, slot.end};
  return losses_ - number < losses_kept ? range : Range{0, UINTPTR_MAX};
}

void Watcher::record(Range range) {
  Slot& slot = ring_[losses_ % losses_kept];
  slot.start = range.start;
  slot.end = range.end;
  ++losses_;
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
        record({message.arg.remap.from, message.arg.remap.from + message.arg.remap.len});
      } else {
        record({message.arg.remove.start, message.arg.remove.end});
      }
    }
  }
  // The application has closed the descriptor, and settle() fails from now on.
  record({0, UINTPTR_MAX});
  ++phase_;
}

}  // namespace tagwire::registration
