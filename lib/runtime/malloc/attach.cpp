// As libtagwire is loaded, it hands its heap to libtagwire-malloc, if that is there.
#include <fmt/core.h>
#include <sys/resource.h>

#include <cstdlib>

#include "lib/bootstrap/agent_socket.hpp"
#include "lib/runtime/malloc/interposer.hpp"
#include "transports/shm/heap.hpp"

namespace tagwire {
namespace {

using shm::Heap;

static_assert(HeapCalls::least_block == Heap::least_block &&
              HeapCalls::least_alignment == Heap::least_alignment);

constexpr HeapCalls heap_calls{
    .allocate = [](std::size_t bytes, std::size_t alignment,
                   bool zeroed) noexcept { return Heap::own().allocate(bytes, alignment, zeroed); },
    .reallocate = [](void* memory,
                     std::size_t bytes) noexcept { return Heap::own().reallocate(memory, bytes); },
    .usable_size = [](void* memory) noexcept { return Heap::own().usable_size(memory); },
    .release = [](void* memory) noexcept { return Heap::own().release(memory); },
    .trim = []() noexcept { return Heap::own().trim(); },
    .before_fork = []() noexcept { Heap::own().before_fork(); },
    .after_fork_in_parent = []() noexcept { Heap::own().after_fork_in_parent(); },
    .after_fork_in_child = []() noexcept { Heap::own().after_fork_in_child(); },
};

/// A rank may map all of its peers' heaps, each rounded up to a power of two. That must not take
/// the room which the program itself needs.
bool address_space_is_ample() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur / 4 >= static_cast<rlim_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
}

bool malloc_reaches(Heap& heap) {
  void* volatile probe = std::malloc(Heap::least_block);
  const bool reached = heap.usable_size(probe) != 0;
  std::free(probe);
  heap.trim();
  return reached;
}

/// Once for a job.
void note_no_effect(std::string_view reason) {
  const char* rank = std::getenv(control::rank_variable);
  if (rank == nullptr) rank = std::getenv("PMIX_RANK");
  if (rank != nullptr && std::string_view{rank} != "0") return;
  warn(fmt::format("note: malloc's blocks are not in the shared heap, since {}", reason));
}

[[gnu::constructor]] void attach_heap_to_malloc() {
  if (tagwire_malloc_attach_1 == nullptr) return;
  if (!address_space_is_ample()) {
    return note_no_effect("ulimit -v is less than four times the host's memory");
  }
  const int error = errno;
  Heap& heap = Heap::own();
  const bool attached = tagwire_malloc_attach_1(&heap_calls);
  if (attached) heap.serve_malloc();
  if (!attached || !malloc_reaches(heap)) {
    note_no_effect("another allocator has taken malloc, or ulimit -f or -n is too low");
  }
  errno = error;
}

}  // namespace
}  // namespace tagwire
