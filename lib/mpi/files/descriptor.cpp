#include "lib/mpi/files/descriptor.hpp"

#include <fcntl.h>
#include <mpi.h>

namespace tagwire::mpi {
namespace {

template <class SystemCall>
int errno_of(const SystemCall& call) {
  return uninterrupted(call) < 0 ? errno : 0;
}

}  // namespace

// Unlike fstat, this knows the size of a block device.
int find_size(int fd, std::size_t& size) {
  const off_t end = lseek(fd, 0, SEEK_END);
  if (end < 0) return errno;
  size = end;
  return 0;
}

int set_size(int fd, std::size_t size) {
  return errno_of([&] { return ftruncate(fd, static_cast<off_t>(size)); });
}

// Where the file system cannot, posix_fallocate would rewrite bytes of the file. We only append.
int preallocate(int fd, std::size_t size) {
  if (size == 0) return 0;
  int error = errno_of([&] { return fallocate(fd, 0, 0, static_cast<off_t>(size)); });
  if (error != EOPNOTSUPP) return error;
  std::vector<std::byte> zeros(std::size_t{1} << 20);
  std::size_t end = 0;
  for (error = find_size(fd, end); error == 0 && end < size; end += zeros.size()) {
    const MutableBytes next{zeros.data(), std::min(zeros.size(), size - end)};
    error = transfer(fd, Direction::write, end, next).error;
  }
  return error;
}

int sync_to_storage(int fd) {
  const int error = errno_of([&] { return fsync(fd); });
  return error == EINVAL ? 0 : error;  // A device such as /dev/null has no storage.
}

RangeLock::RangeLock(bool wanted, int fd, Direction direction, std::size_t offset,
                     std::size_t length)
    : fd_(fd), offset_(offset), length_(wanted ? length : 0) {
  if (length_ > 0) error_ = set(direction == Direction::write ? F_WRLCK : F_RDLCK);
  if (error_ != 0) length_ = 0;
}

RangeLock::~RangeLock() {
  if (length_ > 0) set(F_UNLCK);
}

int RangeLock::set(short type) const {
  struct flock range {};
  range.l_type = type;
  range.l_whence = SEEK_SET;
  range.l_start = static_cast<off_t>(offset_);
  range.l_len = static_cast<off_t>(length_);
  return errno_of([&] { return fcntl(fd_, F_OFD_SETLKW, &range); });
}

int error_class_of_errno(int error) {
  switch (error) {
    case ENOENT: return MPI_ERR_NO_SUCH_FILE;
    case EACCES:
    case EPERM: return MPI_ERR_ACCESS;
    case EEXIST: return MPI_ERR_FILE_EXISTS;
    case EROFS: return MPI_ERR_READ_ONLY;
    case ENOSPC: return MPI_ERR_NO_SPACE;
    case EDQUOT: return MPI_ERR_QUOTA;
    case EBUSY:
    case ETXTBSY: return MPI_ERR_FILE_IN_USE;
    case EISDIR:
    case ENOTDIR:
    case ELOOP:
    case ENAMETOOLONG: return MPI_ERR_BAD_FILE;
    case ENOMEM: return MPI_ERR_NO_MEM;
    default: return MPI_ERR_IO;
  }
}

}  // namespace tagwire::mpi
