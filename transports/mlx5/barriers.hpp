// Ordering between the processor and an adapter. C++ fences order only among processors.
#pragma once

namespace tagwire::mlx5 {

/// Earlier stores to memory reach the device before later ones.
inline void memory_stores_first() {
#if defined(__x86_64__)
  asm volatile("" ::: "memory");
#elif defined(__aarch64__)
  asm volatile("dmb oshst" ::: "memory");
#else
#error "mlx5 has barriers for x86-64 and AArch64 only"
#endif
}

/// The same where either store is to a write-combining register, which this also flushes.
inline void all_stores_first() {
#if defined(__x86_64__)
  asm volatile("sfence" ::: "memory");
#else
  asm volatile("dsb st" ::: "memory");
#endif
}

/// Earlier loads of what the device wrote come before later loads and stores.
inline void loads_first() {
#if defined(__x86_64__)
  asm volatile("lfence" ::: "memory");
#else
  asm volatile("dmb oshld" ::: "memory");
#endif
}

}  // namespace tagwire::mlx5
