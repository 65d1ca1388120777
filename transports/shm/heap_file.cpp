#include "transports/shm/heap_file.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "transports/shm/heap_view.hpp"

namespace tagwire::shm {
namespace {

/// A copy that discards its source needs only this much more memory.
constexpr off_t copied_at_once = 4 << 20;

class CancellationDisabled {
 public:
  CancellationDisabled() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  CancellationDisabled(const CancellationDisabled&) = delete;
  CancellationDisabled& operator=(const CancellationDisabled&) = delete;
  ~CancellationDisabled() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

std::pair<dev_t, ino_t> identity_of(const Fd& file) {
  struct stat status {};
  fstat(file.get(), &status);
  return {status.st_dev, status.st_ino};
}

/// The first run of pages in the range that is not a hole, or all of it if the kernel cannot tell.
std::pair<off_t, off_t> first_data(const Fd& file, off_t from, off_t end) {
  const off_t data = lseek(file.get(), from, SEEK_DATA);
  if (data < 0) return {errno == ENXIO ? end : from, end};
  if (data >= end) return {end, end};
  const off_t hole = lseek(file.get(), data, SEEK_HOLE);
  return {data, hole > data ? std::min(hole, end) : end};
}

/// A memfd is not counted against the kernel's limit on promised memory, so ask about other memory.
bool kernel_would_grant(std::size_t length) {
  void* trial = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, length) == 0;
}

}  // namespace

registration::OwnMemory& HeapFile::mappings() {
  static constinit registration::OwnMemory all;
  return all;
}

FileAddress HeapFile::address() {
  if (!memfd_) {
    const CancellationDisabled disabled;
    name_ = random_word();
    memfd_ = create_memfd(name_);
    identity_ = identity_of(memfd_);
  }
  return {name_, memfd_.get()};
}

bool HeapFile::was_closed() const { return memfd_ && identity_of(memfd_) != identity_; }

void HeapFile::abandon() {
  const CancellationDisabled disabled;
  if (was_closed()) std::construct_at(&memfd_);  // The number is not ours to close.
  *this = {};
}

std::size_t HeapFile::first_gap(std::size_t length) const {
  std::size_t gap = 0;
  for (const auto& [offset, taken] : mapped_) {
    if (offset - gap >= length) break;
    gap = offset + taken;
  }
  return gap;
}

std::optional<HeapFile::Stretch> HeapFile::map(std::size_t length) {
  address();
  const std::size_t offset = first_gap(length);
  const std::size_t end = offset + length;
  if (end > most_heap_bytes || !kernel_would_grant(length)) return std::nullopt;
  if (end > size_) {
    if (!grow_file(memfd_, end)) return std::nullopt;
    size_ = end;
  }
  mapped_.emplace(offset, length);
  void* start = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, memfd_.get(), offset);
  if (start == MAP_FAILED) {
    mapped_.erase(offset);
    return std::nullopt;
  }
  const MutableBytes memory{static_cast<std::byte*>(start), length};
  mappings().add(memory);
  return Stretch{memory, offset};
}

void HeapFile::discard(MutableBytes pages) {
  mappings().discard(pages);
  mprotect(pages.data(), pages.size(), PROT_READ | PROT_WRITE);  // There may be a guard page.
  const auto remove = [&] { return madvise(pages.data(), pages.size(), MADV_REMOVE) == 0; };
  if (remove()) return;
  munlock(pages.data(), pages.size());  // The kernel refuses to remove locked pages.
  if (!remove()) std::memset(pages.data(), 0, pages.size());
}

// It reads the file, since the program may have protected pages of the mapping.
void HeapFile::copy_out(const Stretch& stretch, MutableBytes part, std::byte* to,
                        Source source) const {
  const CancellationDisabled disabled;
  const off_t start = stretch.offset + (part.data() - stretch.memory.data());
  const off_t end = start + part.size();
  for (off_t done = start; done < end;) {
    const auto [data, hole] = first_data(memfd_, done, end);
    for (off_t at = data; at < hole; at += copied_at_once) {
      const MutableBytes piece = part.subspan(at - start, std::min(copied_at_once, hole - at));
      std::byte* target = to + (at - start);
      madvise(target, piece.size(), MADV_POPULATE_WRITE);
      if (pread(memfd_.get(), target, piece.size(), at) != std::ssize(piece)) {
        std::memcpy(target, piece.data(), piece.size());
      }
      if (source == Source::discarded) discard(piece);
    }
    done = hole;
  }
}

void HeapFile::unmap(const Stretch& stretch) {
  mappings().remove(stretch.memory);
  munmap(stretch.memory.data(), stretch.memory.size());
  mapped_.erase(stretch.offset);
}

}  // namespace tagwire::shm
