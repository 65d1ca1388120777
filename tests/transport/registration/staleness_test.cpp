// Every way in which pages can go, and every case in which that could not be noticed.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <filesystem>
#include <thread>

#include "tests/transport/registration/fixture.hpp"

namespace tagwire::registration {
namespace {

Fd open_userfaultfd() {
  return Fd{static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY))};
}

/// As a container's filter does.
void refuse_userfaultfd(bool also_its_device) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(userfaultfd), 0);
  if (also_its_device) {
    const scmp_arg_cmp is_new{1, SCMP_CMP_EQ, _IO(0xAA, 0), 0};
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1, is_new);
  }
  ASSERT_EQ(seccomp_load(filter), 0);
}

struct Staleness : Watched {
  void expect_lost(Bytes memory, std::uint64_t key) {
    EXPECT_NE(use(memory), key);
    EXPECT_FALSE(books.live.contains(key));
    EXPECT_EQ(counters[Count::registration_invalidations], 1U);
  }

  void expect_never_kept(Bytes memory) {
    EXPECT_NE(use(memory), 0U);
    EXPECT_TRUE(books.live.empty());
  }

  MutableBytes pages = map_pages(4);
};

TEST_F(Staleness, Munmap) {
  const auto key = keep(pages);
  munmap(pages.data(), pages.size());
  expect_lost(map_pages(4, pages.data()), key);
  keep(pages);
}

TEST_F(Staleness, MremapAway) {
  const auto key = keep(pages);
  // Leaving the old mapping in place, emptied, means that no unmapping is reported.
  ASSERT_NE(
      mremap(pages.data(), pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_DONTUNMAP, nullptr),
      MAP_FAILED);
  expect_lost(pages, key);
}

TEST_F(Staleness, MremapOnto) {
  const auto key = keep(pages);
  ASSERT_EQ(mremap(map_pages(1).data(), page, page, MREMAP_MAYMOVE | MREMAP_FIXED, pages.data()),
            pages.data());
  expect_lost(pages, key);
}

TEST_F(Staleness, AMappingThatIsPartlyRegisteredCanStillGrow) {
  keep(pages.subspan(page, page));
  EXPECT_NE(mremap(pages.data(), pages.size(), 64 * page, MREMAP_MAYMOVE), MAP_FAILED);
}

TEST_F(Staleness, Brk) {
  keep(pages);  // The heap then has what the cache needs, and the break stays ours.
  const auto size = static_cast<std::intptr_t>(4 * page);
  const Bytes top{static_cast<std::byte*>(sbrk(size)), 4 * page};
  const auto key = keep(top);
  ASSERT_EQ(sbrk(-size), top.data() + size);
  ASSERT_EQ(sbrk(size), top.data());
  expect_lost(top, key);
}

TEST_F(Staleness, MadviseDontneed) {
  const auto key = keep(pages);
  madvise(pages.data(), pages.size(), MADV_DONTNEED);
  expect_lost(pages, key);
}

TEST_F(Staleness, RawMmapOverIt) {
  const auto key = keep(pages);
  syscall(SYS_mmap, pages.data(), pages.size(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
          -1, 0);
  expect_lost(pages, key);
}

TEST_F(Staleness, FreeOfALargeBlock) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the sanitizer keeps freed blocks mapped";
#endif
  constexpr std::size_t size = 64 << 20;
  auto* block = new std::byte[size];
  const auto key = keep({block, size});
  delete[] block;
  use(pages);
  EXPECT_FALSE(books.live.contains(key));
}

TEST_F(Staleness, PagesThatTheSharedHeapGivesBack) {
  constexpr std::size_t size = 1 << 20;
  shm::Heap& heap = shm::Heap::own();
  void* neighbour = heap.allocate(size, 1);
  auto* block = static_cast<std::byte*>(heap.allocate(size, 1));
  const auto key = keep({block, size});
  in_child([&] {
    Bench child;
    EXPECT_NE(child.use({block, size}), 0U);
    EXPECT_TRUE(child.books.live.empty());
  });
  ASSERT_TRUE(heap.release(block) && heap.trim());
  ASSERT_EQ(heap.allocate(size, 1), block);
  expect_lost({block, size}, key);
  EXPECT_TRUE(heap.release(block) && heap.release(neighbour));
}

TEST_F(Staleness, OnlyRegionsThatOverlapAreLost) {
  const auto before = keep(pages.first(page), Access::remote_read);
  const auto after = keep(pages.last(2 * page), Access::remote_read);
  const auto across = keep(pages.first(page + 1));
  map_pages(1, &pages[page]);
  expect_lost(pages.first(page + 1), across);
  EXPECT_EQ(use(pages.first(page), Access::remote_read), before);
  EXPECT_EQ(use(pages.last(2 * page), Access::remote_read), after);
}

TEST_F(Staleness, ARegionInUseIsDeregisteredOnRelease) {
  const Region* region = cache.acquire(pages, Access::local_read);
  const auto key = region->keys.local;
  map_pages(1, pages.data());
  EXPECT_NE(use(pages), key);
  EXPECT_TRUE(books.live.contains(key));
  cache.release(*region);
  EXPECT_FALSE(books.live.contains(key));
}

TEST_F(Staleness, ServiceDeregistersInEveryCache) {
  Bench other;
  keep(pages);
  other.keep(pages);
  munmap(pages.data(), pages.size());
  ASSERT_TRUE(Watcher::shared()->settle());
  cache.service();
  other.cache.service();
  EXPECT_TRUE(books.live.empty() && other.books.live.empty());
}

TEST_F(Staleness, PagesReplacedWhileAnotherThreadIsStillInMunmap) {
  for (int round = 0; round < 200; ++round) {
    const auto key = keep(pages);
    const std::jthread unmapper{[&] { munmap(pages.data(), page); }};
    unsigned char resident = 0;
    while (mincore(pages.data(), page, &resident) == 0) sched_yield();
    map_pages(1, pages.data());
    ASSERT_NE(use(pages), key);
  }
}

TEST_F(Staleness, OverflowLosesEverything) {
  const auto key = keep(pages.first(page));
  madvise(pages.data(), page, MADV_DONTNEED);
  for (std::size_t count = 0; count < Losses::kept; ++count) {
    madvise(&pages[page], page, MADV_DONTNEED);
  }
  expect_lost(pages.first(page), key);
  keep(pages.first(page));
}

TEST_F(Staleness, SharedAndFileBackedMemoryIsNeverKept) {
  const Fd file{memfd_create("pages", MFD_CLOEXEC)};
  ASSERT_EQ(ftruncate(file.get(), static_cast<off_t>(page)), 0);
  static const std::array<std::byte, 100> constant{std::byte{1}};
  expect_never_kept(constant);
  expect_never_kept(map_pages(1, nullptr, MAP_SHARED | MAP_ANONYMOUS));
  expect_never_kept(map_pages(1, nullptr, MAP_SHARED, file.get()));
  map_pages(1, &pages[2 * page], MAP_PRIVATE, file.get());
  expect_never_kept(pages);
}

TEST_F(Staleness, MemoryOfAnotherUserfaultfdIsNeverKept) {
  const Fd other = open_userfaultfd();
  uffdio_api api{UFFD_API, 0, 0};
  uffdio_register request{
      {reinterpret_cast<std::uintptr_t>(pages.data()), page}, UFFDIO_REGISTER_MODE_WP, 0};
  ASSERT_EQ(ioctl(other.get(), UFFDIO_API, &api), 0);
  ASSERT_EQ(ioctl(other.get(), UFFDIO_REGISTER, &request), 0);
  expect_never_kept(pages);
}

TEST_F(Staleness, NothingIsKeptWithoutUserfaultfd) {
  in_child([&] {
    EXPECT_EQ(Watcher::obstacle(), "");
    refuse_userfaultfd(true);
    EXPECT_TRUE(Watcher::obstacle().starts_with("userfaultfd is refused"));
    Bench own;
    EXPECT_NE(own.use(pages), 0U);
    EXPECT_TRUE(own.books.live.empty());
  });
}

TEST_F(Staleness, NothingIsKeptWithoutWriteProtectMode) {
  in_child([&] {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    const scmp_arg_cmp registers{1, SCMP_CMP_MASKED_EQ, UINT32_MAX, UFFDIO_REGISTER};
    seccomp_rule_add(filter, SCMP_ACT_ERRNO(EINVAL), SCMP_SYS(ioctl), 1, registers);
    ASSERT_EQ(seccomp_load(filter), 0);
    EXPECT_NE(Watcher::obstacle().find("arm64"), std::string_view::npos);
    Bench own;
    EXPECT_NE(own.use(pages), 0U);
    EXPECT_TRUE(own.books.live.empty());
  });
}

TEST_F(Staleness, TheDeviceServesWhereTheSystemCallIsRefused) {
  if (!Fd{open("/dev/userfaultfd", O_RDWR | O_CLOEXEC)}) GTEST_SKIP() << "no /dev/userfaultfd";
  in_child([&] {
    refuse_userfaultfd(false);
    EXPECT_EQ(Watcher::obstacle(), "");
    Bench own;
    const auto key = own.keep(pages);
    EXPECT_NE(own.use(map_pages(4, pages.data())), key);
  });
}

TEST(OwnMemory, IsRegisteredOnceWithoutUserfaultfd) {
  in_child([] {
    refuse_userfaultfd(true);
    constexpr std::size_t size = 1 << 20;
    shm::Heap& heap = shm::Heap::own();
    Bench own;
    auto* block = static_cast<std::byte*>(heap.allocate(size, 1));
    for (std::size_t i = 0; i < 30; ++i) own.use({block + i, size - i}, Access::remote_read);
    EXPECT_EQ(own.counters[Count::registrations], 1U);
    // Its arena goes, and what is mapped in its place is not ours.
    ASSERT_TRUE(heap.release(block) && heap.trim());
    EXPECT_NE(own.use(map_pages(1, block), Access::remote_read), 1U);
    EXPECT_TRUE(own.books.live.empty());
  });
}

// Nothing touches them, so the machine needs no pool of huge pages.
TEST_F(Staleness, HugePages) {
  constexpr std::uint64_t write_protects_huge_pages = 1U << 12U;
  uffdio_api api{UFFD_API, 0, 0};
  ASSERT_EQ(ioctl(open_userfaultfd().get(), UFFDIO_API, &api), 0);
  if ((api.features & write_protects_huge_pages) == 0) GTEST_SKIP() << "it needs Linux 5.19";
  constexpr std::size_t size = 2 << 20;
  constexpr int flags = MAP_ANONYMOUS | MAP_NORESERVE | MAP_HUGETLB | 21 << MAP_HUGE_SHIFT;
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | flags, -1, 0);
  if (start == MAP_FAILED) GTEST_SKIP() << "this kernel has no huge pages of 2 MiB";
  const Bytes part{static_cast<std::byte*>(start) + page, page};
  expect_never_kept(map_pages(size / page, nullptr, MAP_SHARED | flags));
  const auto key = keep(part);
  map_pages(size / page, start, MAP_PRIVATE | flags);
  expect_lost(part, key);
}

TEST_F(Staleness, AnOrdinaryUserCanReadIntoUntouchedPages) {
  in_child([&] {
    leave_root();
    Bench own;
    const auto key = own.keep(pages);
    const Fd zeros{open("/dev/zero", O_RDONLY | O_CLOEXEC)};
    EXPECT_EQ(read(zeros.get(), pages.data(), pages.size()), std::ssize(pages));
    EXPECT_EQ(own.use(pages), key);
  });
}

std::size_t open_userfaultfds() {
  std::size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    count += std::filesystem::read_symlink(entry) == "anon_inode:[userfaultfd]" ? 1 : 0;
  }
  return count;
}

TEST_F(Staleness, AChildLeavesItsParentsRegionsAloneAndWatchesOnFirstUse) {
  const auto key = keep(pages);
  EXPECT_EQ(open_userfaultfds(), 1U);
  in_child([&] {
    Bench own;
    own.cache.service();
    EXPECT_EQ(open_userfaultfds(), 0U);
    EXPECT_NE(use(pages), key);
    cache.evict_idle();
    EXPECT_TRUE(books.live.contains(key));
    const auto childs = own.keep(pages);
    EXPECT_NE(own.use(map_pages(4, pages.data())), childs);
  });
  EXPECT_EQ(use(pages), key);
}

}  // namespace

void Watched::SetUp() {
  if (!open_userfaultfd()) GTEST_SKIP() << "this kernel refuses userfaultfd";
}

}  // namespace tagwire::registration
