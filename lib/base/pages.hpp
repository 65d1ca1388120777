// Memory that shares no page with any other, so that a forked child can do without it.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <memory>
#include <new>

namespace tagwire {

inline std::size_t whole_pages(std::size_t size) {
  const auto page = static_cast<std::size_t>(getpagesize());
  return (size + page - 1) / page * page;
}

struct FreePages {
  void operator()(std::byte* start) const {
    operator delete (start, std::align_val_t{whole_pages(1)});
  }
};
using Pages = std::unique_ptr<std::byte[], FreePages>;

inline Pages allocate_pages(std::size_t size) {
  return Pages{
      static_cast<std::byte*>(operator new (whole_pages(size), std::align_val_t{whole_pages(1)}))};
}

}  // namespace tagwire
