// Counts what a thread asks of the allocator and of the kernel.
#pragma once

#include <cstdint>
#include <functional>

namespace tagwire::test {

/// The calling thread's, so far.
std::uint64_t allocations();

/// Runs `body` in a thread whose system calls are counted. Left out are those that only the guest
/// needs: Soft-RoCE's doorbell, on devices that are already open, and reading an emulated clock.
void with_system_calls_counted(const std::function<void()>& body);
std::uint64_t system_calls();

}  // namespace tagwire::test
