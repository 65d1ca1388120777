// libtagwire-malloc: malloc() and its family, with large blocks in the shared heap.
//
// Every process of a job has it preloaded, so it needs only the C library. It passes all calls on
// to the next allocator until libtagwire, if that is ever loaded, attaches its heap. operator new
// and the Fortran runtime call malloc().
#include "lib/runtime/malloc/interposer.hpp"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <cstring>

// glibc exports these, but no header declares them.
extern "C" {
// NOLINTBEGIN(readability-identifier-naming)
void _IO_list_lock() noexcept;
void _IO_list_unlock() noexcept;
void _IO_list_resetlock() noexcept;
// NOLINTEND(readability-identifier-naming)
}

namespace {

using tagwire::HeapCalls;

/// The C library's, unless the program is linked to another.
struct Allocator {
  void* (*malloc)(std::size_t);
  void* (*calloc)(std::size_t, std::size_t);
  void* (*realloc)(void*, std::size_t);
  void (*free)(void*);
  int (*posix_memalign)(void**, std::size_t, std::size_t);
  void* (*aligned_alloc)(std::size_t, std::size_t);
  void* (*memalign)(std::size_t, std::size_t);
  void* (*valloc)(std::size_t);
  void* (*pvalloc)(std::size_t);
  std::size_t (*usable_size)(void*);
  int (*trim)(std::size_t);
};

Allocator next_allocator;
std::atomic<const HeapCalls*> attached_heap;

template <class Function>
void find_next(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

// This runs before there is a second thread, since starting one allocates.
[[gnu::cold, gnu::noinline]] void find_next_allocator() {
  Allocator& next = next_allocator;
  // Before glibc 2.34, dlsym() calls calloc(), and makes do without.
  next.calloc = [](std::size_t, std::size_t) -> void* { return nullptr; };
  find_next(next.free, "free");
  find_next(next.malloc, "malloc");
  find_next(next.calloc, "calloc");
  find_next(next.realloc, "realloc");
  find_next(next.posix_memalign, "posix_memalign");
  find_next(next.aligned_alloc, "aligned_alloc");
  find_next(next.memalign, "memalign");
  find_next(next.valloc, "valloc");
  find_next(next.pvalloc, "pvalloc");
  find_next(next.usable_size, "malloc_usable_size");
  find_next(next.trim, "malloc_trim");
}

const Allocator& next() {
  if (next_allocator.calloc == nullptr) [[unlikely]]
    find_next_allocator();
  return next_allocator;
}

/// The heap's failures are not the caller's, and free() must leave errno alone.
class ErrnoKept {
 public:
  ErrnoKept() = default;
  ErrnoKept(const ErrnoKept&) = delete;
  ErrnoKept& operator=(const ErrnoKept&) = delete;
  ~ErrnoKept() { errno = before_; }

 private:
  int before_ = errno;
};

/// What the call returns, or zero without a heap.
template <class Call, class... Arguments>
[[gnu::noinline]] auto call_heap(Call HeapCalls::*call, Arguments... arguments) {
  const HeapCalls* heap = attached_heap.load(std::memory_order_acquire);
  using Result = decltype((heap->*call)(arguments...));
  if (heap == nullptr) return Result();
  const ErrnoKept kept;
  return (heap->*call)(arguments...);
}

/// Null if the request is for the next allocator, as is any that it should refuse.
void* shared_block(std::size_t bytes, std::size_t alignment = 1, bool zeroed = false) {
  const bool power_of_two = alignment != 0 && (alignment & (alignment - 1)) == 0;
  if (bytes < HeapCalls::least_block || !power_of_two) [[likely]]
    return nullptr;
  return call_heap(&HeapCalls::allocate, bytes, alignment, zeroed);
}

bool may_be_shared(const void* memory) {
  return reinterpret_cast<std::uintptr_t>(memory) % HeapCalls::least_alignment == 0 &&
         memory != nullptr;
}

/// 0 for a block of the next allocator.
std::size_t shared_size(void* memory) {
  return may_be_shared(memory) ? call_heap(&HeapCalls::usable_size, memory) : 0;
}

void release_block(void* memory) {
  if (may_be_shared(memory) && call_heap(&HeapCalls::release, memory)) [[unlikely]]
    return;
  next().free(memory);
}

void* move_block(void* to, void* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
  release_block(from);
  return to;
}

void* reallocate_shared(void* memory, std::size_t old_size, std::size_t bytes) {
  if (bytes == 0) return release_block(memory), nullptr;
  if (void* block = call_heap(&HeapCalls::reallocate, memory, bytes)) return block;
  void* block = next().malloc(bytes);
  return block != nullptr ? move_block(block, memory, std::min(old_size, bytes)) : nullptr;
}

/// A heap that is attached during a fork has no part in it.
[[gnu::tls_model("initial-exec")]] thread_local bool heap_is_forking = false;

// A thread may allocate while it holds a stream, for which another waits with the list of streams.
// fork() locks that list after its handlers, so we take it before the heap; the lock is recursive.
void before_fork() {
  heap_is_forking = attached_heap.load() != nullptr;
  if (!heap_is_forking) return;
  _IO_list_lock();
  call_heap(&HeapCalls::before_fork);
}

void after_fork_in_parent() {
  if (!heap_is_forking) return;
  call_heap(&HeapCalls::after_fork_in_parent);
  _IO_list_unlock();
}

void after_fork_in_child() {
  if (!heap_is_forking) return;
  _IO_list_resetlock();  // fork() has done so only if there were several threads.
  call_heap(&HeapCalls::after_fork_in_child);
}

// The library is linked to be initialised first, which makes these the innermost fork handlers: all
// others may allocate, and in the child they find their own copy.
[[gnu::constructor]] void register_fork_handlers() {
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

}  // namespace

extern "C" {

// NOLINTBEGIN(readability-identifier-naming)
[[gnu::weak]] void __asan_init();

/// A program with AddressSanitizer would refuse to start behind a preloaded library. It keeps all
/// its blocks, so that they are checked.
const char* __asan_default_options() { return "verify_asan_link_order=0"; }
// NOLINTEND(readability-identifier-naming)

bool tagwire_malloc_attach_1(const HeapCalls* calls) noexcept {
  const HeapCalls* none = nullptr;
  return __asan_init == nullptr && attached_heap.compare_exchange_strong(none, calls);
}

void* malloc(std::size_t bytes) noexcept {
  void* block = shared_block(bytes);
  return block != nullptr ? block : next().malloc(bytes);
}

void* calloc(std::size_t count, std::size_t size) noexcept {
  std::size_t bytes = 0;
  const bool overflow = __builtin_mul_overflow(count, size, &bytes);
  void* block = overflow ? nullptr : shared_block(bytes, 1, true);
  return block != nullptr ? block : next().calloc(count, size);
}

void* realloc(void* memory, std::size_t bytes) noexcept {
  if (const std::size_t size = shared_size(memory)) return reallocate_shared(memory, size, bytes);
  void* block = shared_block(bytes);
  if (block == nullptr) return next().realloc(memory, bytes);
  if (memory == nullptr) return block;
  return move_block(block, memory, std::min(next().usable_size(memory), bytes));
}

void free(void* memory) noexcept { release_block(memory); }
void free_sized(void* memory, std::size_t /*bytes*/) noexcept { release_block(memory); }
void free_aligned_sized(void* memory, std::size_t /*alignment*/, std::size_t /*bytes*/) noexcept {
  release_block(memory);
}

int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  void* block = alignment >= sizeof(void*) ? shared_block(bytes, alignment) : nullptr;
  if (block == nullptr) return next().posix_memalign(memory, alignment, bytes);
  *memory = block;
  return 0;
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  void* block = shared_block(bytes, alignment);
  return block != nullptr ? block : next().aligned_alloc(alignment, bytes);
}

void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  void* block = shared_block(bytes, alignment);
  return block != nullptr ? block : next().memalign(alignment, bytes);
}

// The heap's blocks are whole pages.
void* valloc(std::size_t bytes) noexcept {
  void* block = shared_block(bytes);
  return block != nullptr ? block : next().valloc(bytes);
}

void* pvalloc(std::size_t bytes) noexcept {
  void* block = shared_block(bytes);
  return block != nullptr ? block : next().pvalloc(bytes);
}

std::size_t malloc_usable_size(void* memory) noexcept {
  const std::size_t size = shared_size(memory);
  return size != 0 ? size : next().usable_size(memory);
}

int malloc_trim(std::size_t pad) noexcept {
  const bool trimmed = call_heap(&HeapCalls::trim);
  return next().trim(pad) != 0 || trimmed ? 1 : 0;
}

}  // extern "C"
