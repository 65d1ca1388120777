// A queue's statistics.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tagwire/queue.hpp"

// docs/settings.md says what each one counts.
#define TAGWIRE_COUNTERS(X)     \
  X(injected)                   \
  X(eager_sends)                \
  X(rendezvous_sends)           \
  X(unexpected)                 \
  X(budget_full)                \
  X(posts_deferred)             \
  X(reads)                      \
  X(reads_refused)              \
  X(tid_sessions)               \
  X(tid_bytes_copied)           \
  X(rail_bytes)                 \
  X(rail_failures)              \
  X(stale_generations)          \
  X(sequence_errors)            \
  X(rma_messages)               \
  X(rma_transfers)              \
  X(rma_kernel_copies)          \
  X(rma_refused)                \
  X(async_takeovers)            \
  X(sleeps)                     \
  X(reports)                    \
  X(shm_rings)                  \
  X(shm_rings_returned)         \
  X(shm_chunks_pushed)          \
  X(shm_mapped_copies)          \
  X(shm_shared_reads)           \
  X(shm_staged_reads)           \
  X(shm_takeovers)              \
  X(shm_method_changes)         \
  X(shm_huge_pages)             \
  X(collective_segments)        \
  X(shared_collectives)         \
  X(collective_mapped_reads)    \
  X(registrations)              \
  X(registration_hits)          \
  X(registration_invalidations) \
  X(registration_evictions)     \
  X(registration_refusals)      \
  X(verbs_posts)                \
  X(out_of_buffer)              \
  X(queue_restarts)             \
  X(packets_sent)               \
  X(packets_received)           \
  X(coalesced)                  \
  X(acks_sent)                  \
  X(naks_sent)                  \
  X(retransmissions)            \
  X(timeouts)                   \
  X(duplicates)                 \
  X(early_packets)              \
  X(congestion_marks)           \
  X(window_cuts)                \
  X(packets_short)              \
  X(packets_garbled)            \
  X(packets_stale)              \
  X(packets_foreign)            \
  X(gpu_eager_copies)           \
  X(gpu_windows_out)            \
  X(gpu_windows_in)             \
  X(gpu_prefetch_hits)          \
  X(gpu_buffers_pinned)         \
  X(gpu_buffer_waits)           \
  X(gpu_ipc_copies)             \
  X(gpu_ipc_opens)              \
  X(gpu_registrations)          \
  X(gpu_failures)               \
  X(rc_sends)                   \
  X(rc_credit_waits)            \
  X(rc_credit_messages)         \
  X(link_recoveries)            \
  X(failovers)                  \
  X(fallbacks)                  \
  X(credit_recalls)

namespace tagwire {

#define TAGWIRE_ENUMERATOR(name) name,
enum class Count : std::uint8_t { TAGWIRE_COUNTERS(TAGWIRE_ENUMERATOR) };
#undef TAGWIRE_ENUMERATOR

/// Each counter has one writer at a time; anyone may read.
class Counters {
 public:
#define TAGWIRE_NAME(name) #name,
  static constexpr std::array names{TAGWIRE_COUNTERS(TAGWIRE_NAME)};
#undef TAGWIRE_NAME

  void add(Count which, std::uint64_t amount = 1) {
    values_[static_cast<std::size_t>(which)].store((*this)[which] + amount,
                                                   std::memory_order_relaxed);
  }

  std::uint64_t operator[](Count which) const {
    return values_[static_cast<std::size_t>(which)].load(std::memory_order_relaxed);
  }

  [[nodiscard]] std::vector<Counter> list() const {
    std::vector<Counter> all;
    all.reserve(names.size());
    for (const char* name : names) all.push_back({name, (*this)[static_cast<Count>(all.size())]});
    return all;
  }

 private:
  std::array<std::atomic<std::uint64_t>, names.size()> values_{};
};

}  // namespace tagwire
