// The system calls on an open file. Each resumes after a signal, and gives errno or zero.
#pragma once

#include <cstddef>

#include "lib/base/bytes.hpp"
#include "lib/base/system.hpp"

namespace tagwire::mpi {

enum class Direction : bool { read, write };

/// How far a transfer got. Only a read at the end of the file is short without an error.
struct Moved {
  std::size_t bytes = 0;
  int error = 0;
};

[[nodiscard, gnu::always_inline]] inline Moved transfer(int fd, Direction direction,
                                                        std::size_t offset, MutableBytes memory) {
  const bool writes = direction == Direction::write;
  std::size_t done = 0;
  while (done < memory.size()) {
    const MutableBytes rest = memory.subspan(done);
    const auto at = static_cast<off_t>(offset + done);
    const ssize_t moved =
        writes ? pwrite(fd, rest.data(), rest.size(), at) : pread(fd, rest.data(), rest.size(), at);
    if (moved < 0 && errno == EINTR) continue;
    if (moved < 0) return {done, errno};
    if (moved == 0) return {done, writes ? EIO : 0};
    done += moved;
  }
  return {done};
}

[[nodiscard]] int find_size(int fd, std::size_t& size);
[[nodiscard]] int set_size(int fd, std::size_t size);
[[nodiscard]] int preallocate(int fd, std::size_t size);
[[nodiscard]] int sync_to_storage(int fd);

/// Locks bytes against other opens of the file, but not against threads that share this one.
class RangeLock {
 public:
  /// Waits for the lock. Does nothing unless it is `wanted`.
  RangeLock(bool wanted, int fd, Direction direction, std::size_t offset, std::size_t length);
  RangeLock(const RangeLock&) = delete;
  RangeLock& operator=(const RangeLock&) = delete;
  ~RangeLock();

  [[nodiscard]] int error() const { return error_; }

 private:
  int set(short type) const;

  int fd_;
  std::size_t offset_;
  std::size_t length_;  ///< Zero unless it is held.
  int error_ = 0;
};

[[nodiscard]] int error_class_of_errno(int error);

}  // namespace tagwire::mpi
