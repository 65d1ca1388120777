#include "lib/transport/registration/cache.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <map>

#include "lib/base/list.hpp"
#include "lib/transport/registration/gpu_regions.hpp"
#include "lib/transport/registration/watcher.hpp"

namespace tagwire::registration {
namespace {

constexpr std::size_t most_regions = 1024;
constexpr std::size_t unlimited = SIZE_MAX;

// The locked-memory limit is the process's, so its caches keep these together.
std::atomic<std::size_t> locked_bytes;
std::atomic<std::uint64_t> shortages;
std::atomic<bool> warned;

std::size_t locked_memory_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return unlimited;
  // Root is exempt through this capability, which a container may withhold.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  syscall(SYS_capget, &header, held.data());
  return (held[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 ? unlimited : limit.rlim_cur;
}

/// Idle regions pin pages that the kernel could otherwise move or swap, also without `ulimit -l`.
std::size_t most_idle_bytes() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize() / 8;
}

Range range_of(Bytes memory) {
  const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
  return {start, start + memory.size()};
}

/// The size of the pages that hold `memory`.
std::size_t footprint(Bytes memory) {
  static const auto page = static_cast<std::size_t>(getpagesize());
  const Range range = range_of(memory);
  return ((range.end - 1) / page - range.start / page + 1) * page;
}

bool is_local(Access access) {
  return access == Access::local_read || access == Access::local_write;
}

/// Devices refuse to register nothing, and need no key for it.
constexpr Region empty_region{};

}  // namespace

struct Entry : Region, Hook<> {
  Access access{};
  std::size_t users = 1;
  bool indexed = false;  ///< Otherwise it is deregistered when its last user releases it.
};

class Cache::Impl {
 public:
  Impl(Registrar& registrar, Counters& counters) : registrar_(registrar), counters_(counters) {}

  ~Impl() {
    while (Entry* entry = idle_.front()) deregister(*entry);
    while (Entry* entry = busy_.front()) deregister(*entry);
  }

  const Region* acquire(Bytes memory, Access access) {
    const bool in_place = access == Access::remote_both;
    if (!started_ && !in_place) start();
    const bool settled = in_place || (watcher_ != nullptr && watcher_->settle());
    forget_lost();
    const Range range = range_of(memory);
    if (Entry* entry = settled ? find(range, access) : nullptr) {
      counters_.add(Count::registration_hits);
      if (entry->users++ == 0) {
        idle_bytes_ -= footprint(entry->memory);
        move_to(busy_, *entry);
      }
      return entry;
    }
    // Watching comes first, so that the pages cannot go unnoticed in between.
    const bool shareable = in_place || (settled && watcher_->watch(range));
    auto fresh = std::make_unique<Entry>();
    const std::optional<Keys> keys = register_memory(memory, access);
    if (!keys) return nullptr;
    Entry& entry = *fresh.release();
    entry.memory = memory;
    entry.keys = *keys;
    entry.access = access;
    busy_.push_back(entry);
    ++regions_;
    locked_bytes += footprint(memory);
    counters_.add(Count::registrations);
    if (shareable) index(entry);
    return &entry;
  }

  void release(Entry& entry) {
    if (--entry.users > 0) return;
    const std::size_t size = footprint(entry.memory);
    idle_bytes_ += size;
    if (!entry.indexed || entry.access == Access::remote_both || size > most_idle_bytes_)
      return deregister(entry);
    move_to(idle_, entry);
    if (idle_bytes_ > most_idle_bytes_) evict(idle_bytes_ - most_idle_bytes_);
  }

  void service() {
    forget_lost();
    const std::uint64_t now = shortages;
    if (std::exchange(shortages_seen_, now) != now) evict(unlimited);
  }

  /// Evicts the least recently used until `bytes` are free. False if there was nothing to evict.
  bool evict(std::size_t bytes) {
    std::size_t freed = 0;
    while (freed < bytes && !idle_.empty()) {
      freed += footprint(idle_.front()->memory);
      deregister(*idle_.front());
      counters_.add(Count::registration_evictions);
    }
    return freed > 0;
  }

 private:
  /// In a local index no region holds another, so the ends are in order as well as the starts.
  using Index = std::map<Range, Entry*>;

  Index& index_for(Access access) { return indexes_[static_cast<std::size_t>(access)]; }

  static void move_to(List<Entry>& list, Entry& entry) {
    entry.unlink();
    list.push_back(entry);
  }

  void start() {
    started_ = true;
    watcher_ = Watcher::shared();
    if (watcher_ != nullptr) losses_seen_ = watcher_->losses();
  }

  Entry* find(Range range, Access access) {
    const Index& index = index_for(access);
    if (!is_local(access)) {
      const auto exact = index.find(range);
      return exact != index.end() ? exact->second : nullptr;
    }
    auto nearest = index.upper_bound({range.start, UINTPTR_MAX});
    if (nearest != index.begin() && (--nearest)->first.end >= range.end) return nearest->second;
    return access == Access::local_read ? find(range, Access::local_write) : nullptr;
  }

  void index(Entry& entry) {
    Index& index = index_for(entry.access);
    const Range range = range_of(entry.memory);
    if (is_local(entry.access)) {
      auto held = index.lower_bound({range.start, 0});
      while (held != index.end() && held->first.end <= range.end) retire(*(held++)->second);
    }
    index.emplace(range, &entry);
    entry.indexed = true;
    longest_ = std::max(longest_, entry.memory.size());
  }

  void unindex(Entry& entry) {
    if (std::exchange(entry.indexed, false)) index_for(entry.access).erase(range_of(entry.memory));
  }

  void retire(Entry& entry) {
    unindex(entry);
    if (entry.users == 0) deregister(entry);
  }

  void deregister(Entry& entry) {
    const std::unique_ptr<Entry> owned{&entry};
    unindex(entry);
    entry.unlink();
    --regions_;
    if (entry.users == 0) idle_bytes_ -= footprint(entry.memory);
    locked_bytes -= footprint(entry.memory);
    // A forked child shares the device's descriptor, and would deregister its parent's keys.
    if (getpid() == owner_) registrar_.deregister_memory(entry.keys);
  }

  void forget_lost() {
    if (watcher_ == nullptr) return;
    for (const std::uint64_t losses = watcher_->losses(); losses_seen_ < losses;) {
      const Range lost = watcher_->loss(losses_seen_);
      losses_seen_ = lost.end == UINTPTR_MAX ? losses : losses_seen_ + 1;
      for (Index& index : indexes_) invalidate(index, lost);
    }
  }

  void invalidate(Index& index, Range lost) {
    auto next = index.lower_bound({lost.start - std::min(lost.start, longest_), 0});
    while (next != index.end() && next->first.start < lost.end) {
      const auto [range, entry] = *next++;
      if (range.end <= lost.start) continue;
      retire(*entry);
      counters_.add(Count::registration_invalidations);
    }
  }

  std::optional<Keys> register_memory(Bytes memory, Access access) {
    const std::size_t limit = locked_memory_limit();
    const std::size_t size = footprint(memory);
    // What can never fit costs no other region its place. It is tried, as not every device pins.
    const bool can_fit = size <= limit;
    if (const std::size_t total = locked_bytes + size; can_fit && total > limit) {
      evict(total - limit);
    }
    while (regions_ >= most_regions && evict(1)) continue;
    for (;;) {
      if (const std::optional<Keys> keys = registrar_.register_memory(memory, access)) return keys;
      const int error = errno;
      const bool room_may_help = can_fit && error != EFAULT && error != EINVAL;
      if (room_may_help && evict(size)) continue;
      // The other caches make room for the next attempt.
      if (room_may_help) shortages_seen_ = ++shortages;
      note_refusal(memory, limit, error);
      return std::nullopt;
    }
  }

  void note_refusal(Bytes memory, std::size_t limit, int error) {
    counters_.add(Count::registration_refusals);
    const bool over_limit = limit != unlimited && error == (limit == 0 ? EPERM : ENOMEM);
    if (!over_limit || warned.exchange(true)) return;
    warn(fmt::format(
        "cannot register {} bytes within the locked-memory limit of {} KiB, so such transfers are "
        "copied, which is slower; raise `ulimit -l`",
        memory.size(), limit / 1024));
  }

  Registrar& registrar_;
  Counters& counters_;
  const pid_t owner_ = getpid();
  bool started_ = false;
  Watcher* watcher_ = nullptr;
  std::uint64_t losses_seen_ = 0;
  std::uint64_t shortages_seen_ = shortages;
  std::array<Index, 5> indexes_;
  std::size_t longest_ = 0;
  // Each entry is owned by one of these. The least recently used is at the front.
  List<Entry> idle_;
  List<Entry> busy_;
  std::size_t regions_ = 0;
  std::size_t idle_bytes_ = 0;
  const std::size_t most_idle_bytes_ = most_idle_bytes();
};

Cache::Cache(Registrar& registrar, Counters& counters, gpu::Driver* gpu)
    : impl_(std::make_unique<Impl>(registrar, counters)),
      gpu_(gpu),
      gpu_regions_(gpu != nullptr ? std::make_unique<GpuRegions>(registrar, counters, *gpu)
                                  : nullptr) {}

Cache::~Cache() = default;

const Region* Cache::acquire(Bytes memory, Access access) {
  if (memory.empty()) return &empty_region;
  if (gpu_ != nullptr) {
    if (const auto owner = gpu_->locate(memory.data()))
      return gpu_regions_->acquire(*owner, memory, access);
  }
  return impl_->acquire(memory, access);
}

void Cache::release(const Region& region) {
  if (region.on_gpu) return gpu_regions_->release(region);
  if (&region != &empty_region) impl_->release(static_cast<Entry&>(const_cast<Region&>(region)));
}

void Cache::service() {
  impl_->service();
  if (gpu_regions_) gpu_regions_->service();
}

void Cache::evict_idle() {
  impl_->evict(unlimited);
  if (gpu_regions_) gpu_regions_->evict_idle();
}

}  // namespace tagwire::registration
