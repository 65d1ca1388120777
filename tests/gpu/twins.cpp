// Moves the buffers of an unchanged MPI program to a GPU. A block from operator new gets a twin
// there when a call is first given a buffer in it, and the call is given the twin. What the program
// has changed goes up before every call, and what MPI has changed comes down after it. So nothing
// tracks requests, and one that completes before its copy leaves wrong data.
//
// Buffers on the stack stay on the host, as do all those of odd ranks if TW_ODD_RANKS_ON_HOST is
// set. The program must have one thread, and not write on both sides of a pending receive's buffer.
#include <mpi.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <new>
#include <span>

#include "gpu_buffer.hpp"

namespace tagwire::test {
namespace {

using Memory = std::span<std::byte>;

/// From the first byte that differs to the last.
Memory changed_part(Memory now, const std::vector<std::byte>& before) {
  if (std::memcmp(now.data(), before.data(), now.size()) == 0) return now.first(0);
  std::size_t first = 0;
  std::size_t end = now.size();
  while (now[first] == before[first]) ++first;
  while (now[end - 1] == before[end - 1]) --end;
  return now.subspan(first, end - first);
}

class Twin {
 public:
  Twin(Memory host, GpuBuffer::Kind kind, int device)
      : host_(host), agreed_(host.begin(), host.end()), gpu_(host.size(), kind, device) {
    gpu_.upload(host.data(), host.size());
  }

  [[nodiscard]] std::byte* data() const { return gpu_.data(); }

  void go_up() {
    const Memory part = changed_part(host_, agreed_);
    if (part.empty()) return;
    const std::size_t offset = part.data() - host_.data();
    gpu_.upload(part.data(), part.size(), offset);
    std::memcpy(&agreed_[offset], part.data(), part.size());
  }

  void come_down() {
    std::vector<std::byte> fresh = gpu_.contents();
    const Memory part = changed_part(fresh, agreed_);
    if (part.empty()) return;
    std::memcpy(&host_[part.data() - fresh.data()], part.data(), part.size());
    agreed_ = std::move(fresh);
  }

 private:
  Memory host_;
  std::vector<std::byte> agreed_;
  GpuBuffer gpu_;
};

struct Heap {
  std::map<std::byte*, std::size_t> sizes;
  std::map<std::byte*, Twin> twins;
  std::size_t twins_made = 0;
};

/// Null in other threads, and while this file's own code runs, whose blocks are not the program's.
thread_local Heap* watched = nullptr;
thread_local int call_depth = 0;

template <class Work>
void with_heap(const Work& work) {
  Heap* heap = watched;
  if (heap == nullptr) return;
  watched = nullptr;
  work(*heap);
  watched = heap;
}

bool stays_on_host() {
  if (std::getenv("TW_ODD_RANKS_ON_HOST") == nullptr) return false;
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank % 2 == 1;
}

/// Some are on another device or from a pool. None is managed, which would forgive a touch.
Twin& twin_for(Heap& heap, Memory block) {
  if (const auto found = heap.twins.find(block.data()); found != heap.twins.end())
    return found->second;
  int devices = 0;
  must(cuda_api().cuDeviceGetCount(&devices), "cuDeviceGetCount");
  const std::size_t turn = heap.twins_made++ % 7;
  const auto kind = turn == 5 ? GpuBuffer::Kind::pooled : GpuBuffer::Kind::device;
  return heap.twins.try_emplace(block.data(), block, kind, turn == 2 ? devices - 1 : 0)
      .first->second;
}

void* allocate_watched(std::size_t size) {
  auto* block = static_cast<std::byte*>(std::malloc(std::max<std::size_t>(size, 1)));
  if (block != nullptr && call_depth == 0) with_heap([&](Heap& heap) { heap.sizes[block] = size; });
  return block;
}

struct Watch {
  Watch() { watched = &heap; }
  ~Watch() {
    watched = nullptr;
    std::fprintf(stderr, "%zu buffers were on a GPU\n", heap.twins_made);
  }

  Heap heap;
} watch;

}  // namespace

extern "C" void twins_enter() {
  if (++call_depth > 1) return;
  with_heap([](Heap& heap) {
    for (auto& [block, twin] : heap.twins) twin.go_up();
  });
}

extern "C" void twins_leave() {
  if (--call_depth > 0) return;
  with_heap([](Heap& heap) {
    for (auto& [block, twin] : heap.twins) twin.come_down();
  });
}

extern "C" void* twin_of(const void* buffer) {
  auto* place = static_cast<std::byte*>(const_cast<void*>(buffer));
  if (call_depth > 1) return place;
  with_heap([&](Heap& heap) {
    const auto after = heap.sizes.upper_bound(place);
    if (after == heap.sizes.begin()) return;
    const auto [start, size] = *std::prev(after);
    if (place < start + size && !stays_on_host())
      place = twin_for(heap, {start, size}).data() + (place - start);
  });
  return place;
}

}  // namespace tagwire::test

void* operator new(std::size_t size) {
  if (void* block = tagwire::test::allocate_watched(size)) return block;
  throw std::bad_alloc{};
}

void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return tagwire::test::allocate_watched(size);
}

void operator delete(void* block) noexcept {
  tagwire::test::with_heap([&](auto& heap) {
    heap.sizes.erase(static_cast<std::byte*>(block));
    heap.twins.erase(static_cast<std::byte*>(block));
  });
  std::free(block);
}

void operator delete(void* block, std::size_t /*size*/) noexcept { operator delete(block); }
