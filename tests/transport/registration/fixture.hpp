// A cache over a registrar that only keeps books.
#pragma once

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <map>

#include "lib/transport/registration/cache.hpp"
#include "lib/transport/registration/watcher.hpp"
#include "transports/shm/heap.hpp"

namespace tagwire::registration {

inline const auto page = static_cast<std::size_t>(getpagesize());

struct Books final : Registrar {
  std::optional<Keys> register_memory(Bytes memory, Access access) override {
    if (live.size() >= room) {
      errno = refusal;
      return std::nullopt;
    }
    live[++last_key] = memory;
    last_access = access;
    return Keys{nullptr, last_key, last_key};
  }

  void deregister_memory(const Keys& keys) override { EXPECT_EQ(live.erase(keys.local), 1U); }

  std::map<std::uint64_t, Bytes> live;
  std::uint64_t last_key = 0;
  Access last_access{};
  std::size_t room = SIZE_MAX;
  int refusal = ENOMEM;
};

inline MutableBytes map_pages(std::size_t count, void* at = nullptr,
                              int flags = MAP_PRIVATE | MAP_ANONYMOUS, int file = -1) {
  void* start = mmap(at, count * page, PROT_READ | PROT_WRITE,
                     flags | (at != nullptr ? MAP_FIXED : 0), file, 0);
  EXPECT_NE(start, MAP_FAILED);
  return {static_cast<std::byte*>(start), count * page};
}

/// Runs `body` in a child process, whose failures become this test's.
template <class Body>
void in_child(const Body& body) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::fflush(stdout);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

inline void leave_root() {
  constexpr uid_t nobody = 65534;
  if (geteuid() == 0) {
    ASSERT_EQ(setuid(nobody), 0);
  }
}

struct Bench {
  explicit Bench(const Keeping& keeping = {&detail::heap_mappings()})
      : cache{books, counters, nullptr, keeping} {}

  /// The key of one use, or 0 if it is refused.
  std::uint64_t use(Bytes memory, Access access = Access::local_read) {
    const Region* region = cache.acquire(memory, access);
    if (region == nullptr) return 0;
    const std::uint64_t key = region->keys.local;
    EXPECT_LE(region->memory.data(), memory.data());
    EXPECT_GE(region->memory.data() + region->memory.size(), memory.data() + memory.size());
    EXPECT_TRUE(books.live.contains(key));
    cache.release(*region);
    return key;
  }

  /// As use(), and checks that the registration is kept.
  std::uint64_t keep(Bytes memory, Access access = Access::local_read) {
    const std::uint64_t key = use(memory, access);
    EXPECT_EQ(use(memory, access), key);
    return key;
  }

  Books books;
  Counters counters;
  Cache cache;
};

struct Watched : testing::Test, Bench {
  void SetUp() override;
};

}  // namespace tagwire::registration
