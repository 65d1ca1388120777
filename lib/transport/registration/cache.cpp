#include "lib/transport/registration/cache.hpp"

#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <map>

#include "lib/base/list.hpp"
#include "lib/base/settings.hpp"
#include "lib/transport/memcheck.hpp"
#include "lib/transport/registration/gpu_regions.hpp"
#include "lib/transport/registration/own_memory.hpp"
#include "lib/transport/registration/watcher.hpp"

namespace tagwire::registration {
namespace {

constexpr std::size_t most_regions = 16384;
constexpr std::size_t unlimited = SIZE_MAX;

// The locked-memory limit is the process's, so its caches keep these together.
std::atomic<std::size_t> locked_bytes;
std::atomic<std::uint64_t> shortages;
std::atomic<bool> warned;

/// Idle regions pin pages that the kernel could otherwise move or swap, also without `ulimit -l`.
std::size_t default_idle_bytes() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize() / 8;
}

/// The size of the pages that hold `memory`.
std::size_t footprint(Bytes memory) {
  static const auto page = static_cast<std::size_t>(getpagesize());
  const Range range = range_of(memory);
  return ((range.end - 1) / page - range.start / page + 1) * page;
}

/// Devices refuse to register nothing, and need no key for it.
constexpr Region empty_region{};

}  // namespace

std::size_t locked_memory_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return unlimited;
  // Root is exempt through this capability, which a container may withhold.
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> held{};
  syscall(SYS_capget, &header, held.data());
  return (held[0].effective & CAP_TO_MASK(CAP_IPC_LOCK)) != 0 ? unlimited : limit.rlim_cur;
}

struct Entry : Region, Hook<> {
  Access access{};
  std::size_t users = 1;
  /// If null, it is deregistered when its last user releases it.
  std::map<Range, Entry*>* index = nullptr;
};

class Cache::Impl {
 public:
  Impl(Registrar& registrar, Counters& counters, const Keeping& keeping)
      : registrar_(registrar),
        counters_(counters),
        most_idle_bytes_(keeping.most_idle_bytes.value_or(default_idle_bytes())),
        own_memory_(most_idle_bytes_ > 0 ? keeping.own_memory : nullptr),
        started_(most_idle_bytes_ == 0) {
    if (own_memory_ != nullptr) own_.follow(own_memory_->losses());
  }

  ~Impl() {
    while (Entry* entry = idle_.front()) deregister(*entry);
    while (Entry* entry = busy_.front()) deregister(*entry);
  }

  const Region* acquire(Bytes memory, Access access) {
    const Range range = range_of(memory);
    const bool in_place = access == Access::remote_both;
    const bool is_own = !in_place && own_memory_ != nullptr && own_memory_->holds(range);
    const bool needs_watching = !in_place && !is_own;
    if (!started_ && needs_watching) start();
    const bool settled = !needs_watching || (watcher_ != nullptr && watcher_->settle());
    forget_lost();
    Kept& kept = is_own ? own_ : watched_;
    if (Entry* entry = settled ? kept.find(range, access) : nullptr) {
      counters_.add(Count::registration_hits);
      if (entry->users++ == 0) {
        idle_bytes_ -= footprint(entry->memory);
        move_to(busy_, *entry);
      }
      return entry;
    }
    // Watching comes first, so that the pages cannot go unnoticed in between.
    const bool shareable = !needs_watching || (settled && watcher_->watch(range));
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
    if (shareable) add_to(kept.index_for(access), entry);
    return &entry;
  }

  void release(Entry& entry) {
    if (--entry.users > 0) return;
    const std::size_t size = footprint(entry.memory);
    idle_bytes_ += size;
    if (entry.index == nullptr || entry.access == Access::remote_both || size > most_idle_bytes_)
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
  /// Except for `remote_both`, no region holds another, so the ends are in order like the starts.
  using Index = std::map<Range, Entry*>;

  /// The regions whose end is told by one source of losses.
  struct Kept {
    void follow(const Losses& source) {
      losses = &source;
      losses_seen = source.count();
    }

    Index& index_for(Access access) { return indexes[static_cast<std::size_t>(access)]; }

    Entry* find(Range range, Access access) {
      const Index& index = index_for(access);
      if (access == Access::remote_both) {
        const auto exact = index.find(range);
        return exact != index.end() ? exact->second : nullptr;
      }
      auto nearest = index.upper_bound({range.start, UINTPTR_MAX});
      if (nearest != index.begin() && (--nearest)->first.end >= range.end) return nearest->second;
      return access == Access::local_read ? find(range, Access::local_write) : nullptr;
    }

    std::array<Index, 5> indexes;
    const Losses* losses = nullptr;
    std::uint64_t losses_seen = 0;
  };

  static void move_to(List<Entry>& list, Entry& entry) {
    entry.unlink();
    list.push_back(entry);
  }

  void start() {
    started_ = true;
    watcher_ = Watcher::shared();
    if (watcher_ != nullptr) watched_.follow(watcher_->losses());
  }

  void add_to(Index& index, Entry& entry) {
    const Range range = range_of(entry.memory);
    if (entry.access != Access::remote_both) {
      auto held = index.lower_bound({range.start, 0});
      while (held != index.end() && held->first.end <= range.end) retire(*(held++)->second);
    }
    index.emplace(range, &entry);
    entry.index = &index;
    longest_ = std::max(longest_, entry.memory.size());
  }

  static void unindex(Entry& entry) {
    if (Index* index = std::exchange(entry.index, nullptr)) index->erase(range_of(entry.memory));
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
    for (Kept* kept : {&own_, &watched_}) {
      if (kept->losses == nullptr) continue;
      for (const std::uint64_t count = kept->losses->count(); kept->losses_seen < count;) {
        const Range lost = kept->losses->at(kept->losses_seen);
        kept->losses_seen = lost == all_memory ? count : kept->losses_seen + 1;
        for (Index& index : kept->indexes) invalidate(index, lost);
      }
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
  const std::size_t most_idle_bytes_;
  const OwnMemory* own_memory_;
  bool started_;
  Watcher* watcher_ = nullptr;
  std::uint64_t shortages_seen_ = shortages;
  Kept own_;
  Kept watched_;
  std::size_t longest_ = 0;
  // Each entry is owned by one of these. The least recently used is at the front.
  List<Entry> idle_;
  List<Entry> busy_;
  std::size_t regions_ = 0;
  std::size_t idle_bytes_ = 0;
};

std::string_view Cache::obstacle(const Settings& settings) {
  if (settings.registration_cache == 0U) return "TAGWIRE_REGISTRATION_CACHE is 0";
  // It would print a warning about the attempt.
  if (memcheck::running()) return "valgrind has no userfaultfd";
  static const std::string_view of_kernel = Watcher::obstacle();
  return of_kernel;
}

Cache::Cache(Registrar& registrar, Counters& counters, gpu::Driver* gpu, const Keeping& keeping)
    : impl_(std::make_unique<Impl>(registrar, counters, keeping)),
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
