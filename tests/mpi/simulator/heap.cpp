#include "tests/mpi/simulator/heap.hpp"

#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <new>

namespace tagwire::scale::heap {
namespace {

/// No address of a process has this bit.
constexpr std::uintptr_t unbacked_bit = std::uintptr_t{1} << 54;

std::int64_t backed_bytes = 0;
std::int64_t unbacked_bytes = 0;
std::size_t least_unbacked = SIZE_MAX;
std::uintptr_t next_offset = 0;

void* counted(void* memory) {
  backed_bytes += malloc_usable_size(memory);
  if (memory != nullptr && backed_bytes <= limit) return memory;
  std::fputs("the simulation needs more memory than it may have\n", stderr);
  std::abort();
}

void* take(std::size_t bytes) { return counted(std::malloc(bytes)); }

void give_back(void* memory) {
  if ((reinterpret_cast<std::uintptr_t>(memory) & unbacked_bit) != 0) return;
  backed_bytes -= malloc_usable_size(memory);
  std::free(memory);
}

void* take_array(std::size_t bytes) {
  if (bytes < least_unbacked) return take(bytes);
  unbacked_bytes += bytes;
  return unbacked(bytes);
}

}  // namespace

std::int64_t bytes() { return backed_bytes + unbacked_bytes; }

std::byte* unbacked(std::size_t bytes) {
  const std::uintptr_t address = unbacked_bit | next_offset;
  next_offset = (next_offset + (bytes | 4095) + 1) % (unbacked_bit / 2);
  return reinterpret_cast<std::byte*>(address);
}

void leave_unbacked_from(std::size_t bytes) { least_unbacked = bytes; }

}  // namespace tagwire::scale::heap

using tagwire::scale::heap::give_back;

void* operator new(std::size_t bytes) { return tagwire::scale::heap::take(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return operator new(bytes);
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return tagwire::scale::heap::counted(memalign(static_cast<std::size_t>(alignment), bytes));
}
void* operator new[](std::size_t bytes) { return tagwire::scale::heap::take_array(bytes); }
void* operator new[](std::size_t bytes, const std::nothrow_t&) noexcept {
  return operator new[](bytes);
}

[[gnu::noinline]] void operator delete(void* memory) noexcept { give_back(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { give_back(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept {
  give_back(memory);
}
[[gnu::noinline]] void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  give_back(memory);
}
[[gnu::noinline]] void operator delete[](void* memory) noexcept { give_back(memory); }
[[gnu::noinline]] void operator delete[](void* memory, std::size_t) noexcept { give_back(memory); }
