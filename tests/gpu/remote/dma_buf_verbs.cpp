// A preloaded library with which Soft-RoCE takes the dma-bufs of tests/with-cuda-model. Each is a
// file, and starts at that file's position.
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

// The mapping stays until the process ends.
ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                          int access) {
  const off_t start = lseek(fd, 0, SEEK_CUR);
  if (start < 0) return nullptr;
  if ((iova - offset) % getpagesize() != 0) {
    errno = EINVAL;
    return nullptr;
  }
  void* mapped = mmap(nullptr, offset + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, start);
  if (mapped == MAP_FAILED) return nullptr;
  return ibv_reg_mr_iova2(pd, static_cast<char*>(mapped) + offset, length, iova, access);
}
