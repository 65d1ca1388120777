// What the model of the driver offers beyond the real one. tests/with-cuda-model lists its
// variables.
#pragma once

#include <cstdint>

namespace tagwire::test {

/// The asynchronous copies of one direction. Times are nanoseconds of CLOCK_MONOTONIC, so those of
/// two processes compare. A copy occupies its direction for its bytes over TW_CUDA_RATE.
struct CopyRecord {
  std::uint64_t copies, copies_2d, bytes, most_at_once, first_start, last_end, busy;
};

struct ModelRecord {
  CopyRecord to_host, to_device, on_device;
  std::uint64_t initialized, pointer_queries, pinned_bytes, most_pinned_bytes, ipc_opens,
      ipc_closes, dma_bufs;
};

}  // namespace tagwire::test

extern "C" {
/// After `skip` more calls, `count` calls of `function` return `error`; a count of 0 ends that.
/// "copy" lets asynchronous copies start, and fails the event or the wait that follows them.
void cuda_model_fail(const char* function, int skip, int count, int error);
/// Gives the record, and starts its counts and times afresh.
void cuda_model_record(tagwire::test::ModelRecord* record);
}
