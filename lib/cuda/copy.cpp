#include "lib/cuda/copy.hpp"

#include "lib/cuda/context.hpp"

namespace tagwire::cuda {
namespace {

/// Some copies on a stream, and an event after them.
class StreamCopy final : public gpu::Copy {
 public:
  StreamCopy(const gpu::Allocation& owner, gpu::Direction direction, std::span<const Rows> all,
             Pointer packed)
      : outwards_(direction == gpu::Direction::out) {
    const Current current{owner};
    if (current.error() != success) {
      result_ = current.error();
      return;
    }
    context_ = &current.context();
    int error = take_stream_and_event();
    for (auto rows = all.begin(); error == success && rows != all.end(); ++rows) {
      error = enqueue(*rows, packed);
      packed += rows->length * rows->count;
    }
    if (error == success) error = api.cuEventRecord(event_, stream_);
    if (error != success) finish(error);
  }
  StreamCopy(const StreamCopy&) = delete;
  StreamCopy& operator=(const StreamCopy&) = delete;
  ~StreamCopy() override { ask(api.cuEventSynchronize); }

  std::optional<gpu::Fault> poll() override { return ask(api.cuEventQuery); }
  gpu::Fault wait() override { return ask(api.cuEventSynchronize).value_or(not_ready); }

 private:
  int take_stream_and_event() {
    const std::lock_guard lock{context_->mutex};
    Handle& stream = context_->streams[outwards_ ? 0 : 1];
    if (stream == nullptr) {
      Handle made = nullptr;
      if (const int error = api.cuStreamCreate(&made, stream_non_blocking)) return error;
      stream = made;
    }
    stream_ = stream;
    if (context_->spare_events.empty()) return api.cuEventCreate(&event_, event_without_timing);
    event_ = context_->spare_events.back();
    context_->spare_events.pop_back();
    return success;
  }

  [[nodiscard]] int enqueue_run(Pointer start, Pointer packed, std::size_t bytes) const {
    if (bytes == 0) return success;
    return outwards_ ? api.cuMemcpyAsync(packed, start, bytes, stream_)
                     : api.cuMemcpyAsync(start, packed, bytes, stream_);
  }

  [[nodiscard]] int enqueue(const Rows& rows, Pointer packed) const {
    const auto length = static_cast<std::int64_t>(rows.length);
    if (rows.count <= 1 || length == 0 || rows.stride == length)
      return enqueue_run(rows.start, packed, rows.length * rows.count);
    // CU_DEVICE_ATTRIBUTE_MAX_PITCH is an int. The driver refuses a pitch above it, and within a
    // device it may refuse any that cuMemAllocPitch would not have chosen.
    if (rows.stride > length && rows.stride <= INT32_MAX) {
      const auto side = [](Pointer start, std::size_t pitch) {
        return Copy2D::Side{0, 0, memory_unified, nullptr, start, nullptr, pitch};
      };
      Copy2D copy{side(rows.start, rows.stride), side(packed, rows.length), rows.length,
                  rows.count};
      if (!outwards_) std::swap(copy.from, copy.to);
      const int error = api.cuMemcpy2DAsync_v2(&copy, stream_);
      if (error != invalid_value) return error;
    }
    for (std::size_t row = 0; row < rows.count; ++row) {
      const Pointer start = rows.start + row * rows.stride;
      if (const int error = enqueue_run(start, packed + row * rows.length, rows.length))
        return error;
    }
    return success;
  }

  std::optional<gpu::Fault> ask(int (*question)(Handle event)) {
    if (result_) return result_;
    const Current current{*context_};
    if (current.error() != success) {
      result_ = current.error();
    } else if (const int answer = question(event_); answer != not_ready) {
      finish(answer);
    }
    return result_;
  }

  /// Needs the context to be current.
  void finish(int error) {
    result_ = error;
    // The copies before one that failed may still be running.
    if (error != success && stream_ != nullptr) api.cuStreamSynchronize(stream_);
    const std::lock_guard lock{context_->mutex};
    if (event_ != nullptr) context_->spare_events.push_back(event_);
  }

  bool outwards_;
  Context* context_ = nullptr;
  Handle stream_ = nullptr;
  Handle event_ = nullptr;
  std::optional<gpu::Fault> result_;
};

}  // namespace

std::unique_ptr<gpu::Copy> start_copy(const gpu::Allocation& owner, gpu::Direction direction,
                                      std::span<const Rows> rows, std::byte* packed) {
  return std::make_unique<StreamCopy>(owner, direction, rows, pointer_to(packed));
}

}  // namespace tagwire::cuda
