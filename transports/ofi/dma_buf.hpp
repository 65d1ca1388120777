// What libfabric 1.20 added for dma-bufs, declared here so that older headers will do.
#pragma once

#include <rdma/fi_domain.h>

#include <array>

namespace tagwire::ofi {

/// Providers take dma-bufs only from a program that has asked for this version.
inline constexpr std::uint32_t dma_buf_version = FI_VERSION(1, 20);
/// FI_MR_DMABUF
inline constexpr std::uint64_t dma_buf_flag = std::uint64_t{1} << 40;

/// fi_mr_dmabuf. It takes the place of fi_mr_attr::mr_iov.
struct DmaBufRange {
  int fd;
  std::uint64_t offset;
  std::size_t length;
  std::uintptr_t base;  ///< The address of the dma-buf's first byte.
};

/// fi_mr_attr has grown since, and providers read its later fields.
struct RegionAttributes {
  fi_mr_attr known;
  std::array<std::uint64_t, 16> later;
};

}  // namespace tagwire::ofi
