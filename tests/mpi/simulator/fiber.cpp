#include "tests/mpi/simulator/fiber.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <new>
#include <utility>

// AddressSanitizer has to be told of each change of stack. Without it these are null.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void** saved, const void* stack,
                                                             std::size_t bytes);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void* saved, const void** old_stack,
                                                              std::size_t* old_bytes);
// NOLINTEND(readability-identifier-naming)

namespace tagwire::scale {
namespace {

constexpr std::size_t stack_bytes = 256 << 10;

// Fibers are resumed only from the thread's own stack.
ucontext_t resumer;
const void* resumers_stack = nullptr;
std::size_t resumers_bytes = 0;
Fiber* resumed = nullptr;

void leaving_for(void** saved, const void* stack, std::size_t bytes) {
  if (__sanitizer_start_switch_fiber != nullptr)
    __sanitizer_start_switch_fiber(saved, stack, bytes);
}

void arrived_from(void* saved, const void** stack, std::size_t* bytes) {
  if (__sanitizer_finish_switch_fiber != nullptr)
    __sanitizer_finish_switch_fiber(saved, stack, bytes);
}

}  // namespace

Fiber::Fiber(std::function<void()> body)
    : body_(std::move(body)),
      stack_(mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0)) {
  if (stack_ == MAP_FAILED) throw std::bad_alloc{};
  mprotect(stack_, getpagesize(), PROT_NONE);
  getcontext(&own_);
  own_.uc_stack.ss_sp = stack_;
  own_.uc_stack.ss_size = stack_bytes;
  makecontext(&own_, enter, 0);
  // The sanitizer would otherwise forget what it knows of the whole stack at each switch.
  own_.uc_stack = {};
}

Fiber::~Fiber() { munmap(stack_, stack_bytes); }

void Fiber::enter() {
  arrived_from(nullptr, &resumers_stack, &resumers_bytes);
  resumed->body_();
  resumed->finished_ = true;
  leaving_for(nullptr, resumers_stack, resumers_bytes);
  setcontext(&resumer);
}

void Fiber::resume() {
  resumed = this;
  void* saved = nullptr;
  leaving_for(&saved, stack_, stack_bytes);
  swapcontext(&resumer, &own_);
  arrived_from(saved, nullptr, nullptr);
}

void Fiber::yield() {
  void* saved = nullptr;
  leaving_for(&saved, resumers_stack, resumers_bytes);
  swapcontext(&own_, &resumer);
  arrived_from(saved, nullptr, nullptr);
}

}  // namespace tagwire::scale
