// The model's streams, events and copies. A copy poisons its destination when its turn comes, and
// reads its source only when someone has to be told that it is over.
#include <algorithm>
#include <chrono>
#include <cstring>

#include "state.hpp"

namespace tagwire::cuda::model {
namespace {

/// The pitches that cuMemAllocPitch gives are multiples of this.
constexpr std::size_t pitch_unit = 512;

std::uint64_t now() {
  return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

void sleep_until(std::uint64_t time) {
  std::this_thread::sleep_until(
      std::chrono::steady_clock::time_point{std::chrono::nanoseconds{time}});
}

/// Counts, since an address could recur.
Handle new_handle() { return reinterpret_cast<Handle>(++state().last_id << 8); }

template <class T>
T* live(std::map<Handle, T>& all, Handle handle) {
  const auto found = all.find(handle);
  if (found == all.end()) return nullptr;
  if (found->second.context == nullptr)
    misuse("a stream or an event was used after it or its context was destroyed");
  return &found->second;
}

/// Handles up to 2 name the default stream.
Stream* stream_of(const Call& call, Handle handle) {
  if (reinterpret_cast<Pointer>(handle) <= 2) return call.context->default_stream;
  return live(state().streams, handle);
}

std::uint64_t issued(const Stream& stream) { return stream.finished + stream.queue.size(); }

std::uint64_t due_at(const Stream& stream, std::uint64_t count) {
  return count > stream.finished ? stream.queue[count - stream.finished - 1].due : 0;
}

void poison_front(const Stream& stream) {
  if (stream.queue.empty()) return;
  const Transfer& it = stream.queue.front();
  for (std::size_t row = 0; row < it.height; ++row)
    std::memset(it.to.bytes + row * it.to.pitch, poison, it.width);
}

void drop_front(Stream& stream) {
  const Transfer& it = stream.queue.front();
  for (Block* block : {it.from.block, it.to.block})
    if (block != nullptr) --block->copies;
  if (it.counted_by != nullptr) --it.counted_by->unfinished;
  stream.queue.pop_front();
  ++stream.finished;
}

/// Performs copies until `count` have finished.
void finish(Stream& stream, std::uint64_t count) {
  sleep_until(due_at(stream, count));
  while (stream.finished < count) {
    const Transfer& it = stream.queue.front();
    const std::byte* from = it.staged.empty() ? it.from.bytes : it.staged.data();
    for (std::size_t row = 0; row < it.height && !it.fails; ++row)
      std::memmove(it.to.bytes + row * it.to.pitch, from + row * it.from.pitch, it.width);
    drop_front(stream);
    poison_front(stream);
  }
}

/// The same, but other threads may call meanwhile.
void wait_for(Call& call, Stream& stream, std::uint64_t count) {
  if (const std::uint64_t due = due_at(stream, count); due > now()) {
    call.lock.unlock();
    sleep_until(due);
    call.lock.lock();
  }
  finish(stream, count);
}

/// The default stream and the blocking ones wait for each other.
void finish_implied(const Stream& stream) {
  Stream& usual = *stream.context->default_stream;
  if (&stream != &usual) {
    if (stream.blocking) finish(usual, issued(usual));
    return;
  }
  for (auto& [handle, other] : state().streams)
    if (other.context == stream.context && other.blocking && &other != &usual)
      finish(other, issued(other));
}

int take_error(Stream& stream) {
  const auto node = stream.errors.extract(std::this_thread::get_id());
  return node.empty() ? success : node.mapped();
}

bool on_host(const Transfer::End& end) { return end.block == nullptr || end.block->pinned(); }

bool is_pageable(const Transfer::End& end, const Context& context) {
  return end.block == nullptr ||
         (end.block->pinned() && !end.block->portable && end.block->context != &context);
}

/// False unless the rows lie in one block, or in none, and in the type of memory that they claim.
bool resolve(const Copy2D::Side& side, const Copy2D& copy, Transfer::End& end) {
  const Pointer base =
      side.type == memory_host ? reinterpret_cast<Pointer>(side.host) : side.device;
  const Pointer start = base + side.y * side.pitch + side.x;
  const std::size_t extent = (copy.height - 1) * side.pitch + copy.width;
  if (side.type != memory_host && side.type != memory_device && side.type != memory_unified)
    return false;
  if (side.pitch > max_pitch || extent < copy.width) return false;
  if ((side.pitch != 0 || copy.height > 1) && side.pitch < side.x + copy.width) return false;
  Block* block = block_at(start);
  if (block == nullptr) {
    end = {nullptr, reinterpret_cast<std::byte*>(start), side.pitch};
    return side.type != memory_device && base != 0 &&
           (start >= state().range_end || start + extent <= state().range_start);
  }
  end = {block, block->bytes + (start - block->base), side.pitch};
  return extent <= block->base + block->size - start &&
         (side.type != memory_host || !block->hidden());
}

bool resolve(const Copy2D& copy, Transfer& it) {
  it.width = copy.width;
  it.height = copy.height;
  if (!resolve(copy.from, copy, it.from) || !resolve(copy.to, copy, it.to)) return false;
  // cuda.h lets a 2-D copy within a device fail for a pitch that the driver did not choose.
  return on_host(it.from) || on_host(it.to) || it.from.block->device != it.to.block->device ||
         (it.from.pitch | it.to.pitch) % pitch_unit == 0;
}

void enqueue(Stream& stream, Transfer it, bool counted) {
  finish_implied(stream);
  Engine& engine = state().engines[on_host(it.to) ? 0 : on_host(it.from) ? 1 : 2];
  const std::uint64_t bytes = it.width * it.height;
  const std::uint64_t start = std::max({now(), engine.free_at, due_at(stream, issued(stream))});
  it.due = start + (state().rate > 0 ? static_cast<std::uint64_t>(1e9 * bytes / state().rate) : 0);
  engine.free_at = it.due;
  if (counted) {
    it.counted_by = &engine;
    test::CopyRecord& record = *engine.record;
    if (record.copies++ == 0) record.first_start = start;
    record.copies_2d += it.from.pitch != 0 ? 1 : 0;
    record.bytes += bytes;
    record.most_at_once = std::max(record.most_at_once, ++engine.unfinished);
    record.last_end = it.due;
    record.busy += it.due - start;
  }
  for (Block* block : {it.from.block, it.to.block})
    if (block != nullptr) ++block->copies;
  stream.queue.push_back(std::move(it));
  if (stream.queue.size() == 1) poison_front(stream);
}

int copy_later(Call& call, const Copy2D& copy, Handle handle) {
  Stream* stream = stream_of(call, handle);
  if (stream == nullptr) return invalid_handle;
  if (copy.width == 0 || copy.height == 0) return success;
  Transfer it{};
  if (!resolve(copy, it)) return invalid_value;
  if (const int error = injected("copy")) {
    it.fails = true;
    stream->errors[std::this_thread::get_id()] = error;
  }
  // With pageable memory the call may wait or not.
  const bool pageable = is_pageable(it.from, *call.context) || is_pageable(it.to, *call.context);
  const bool waits =
      (on_host(it.from) && on_host(it.to)) || (pageable && state().random() % 2 == 0);
  enqueue(*stream, std::move(it), true);
  if (waits) wait_for(call, *stream, issued(*stream));
  return success;
}

/// Even this returns early, from a device or from pageable memory to a device.
int copy_now(Call& call, const Copy2D& copy) {
  if (copy.width == 0) return success;
  Stream& stream = *call.context->default_stream;
  Transfer it{};
  if (!resolve(copy, it)) return invalid_value;
  const auto insists = [](const Block* block) {
    return block != nullptr && (block->sync_memops || block->exported || !block->hidden());
  };
  if (on_host(it.to) || (call.context->flags & context_sync_memops) != 0 ||
      insists(it.from.block) || insists(it.to.block)) {
    enqueue(stream, std::move(it), false);
    wait_for(call, stream, issued(stream));
    return success;
  }
  if (it.from.block == nullptr) {
    // Only the last part is still on its way, in a buffer of the driver's.
    Transfer head = it;
    it.width = std::min<std::size_t>(it.width, 64 << 10);
    head.width -= it.width;
    it.to.bytes += head.width;
    it.staged.assign(it.from.bytes + head.width, it.from.bytes + head.width + it.width);
    enqueue(stream, std::move(head), false);
    finish(stream, issued(stream));
  }
  enqueue(stream, std::move(it), false);
  return success;
}

Copy2D::Side host(const void* address) { return {0, 0, memory_host, address, 0, nullptr, 0}; }
Copy2D::Side device(Pointer address) { return {0, 0, memory_device, nullptr, address, nullptr, 0}; }
Copy2D::Side either(Pointer address) {
  return {0, 0, memory_unified, nullptr, address, nullptr, 0};
}

/// A wait or a query that is made to fail still leaves no copy running, as after a real fault.
int outcome(const char* function, int error) {
  const int failure = injected(function);
  return failure != success ? failure : error;
}

}  // namespace

Stream& make_stream(Context& context, bool blocking) {
  return state().streams.emplace(new_handle(), Stream{&context, blocking}).first->second;
}

void finish_synchronous_copies(const Block& block) {
  for (const Context& context : state().contexts) {
    if (context.id == 0) continue;
    Stream& stream = *context.default_stream;
    if (std::ranges::any_of(stream.queue, [&](const Transfer& it) {
          return it.from.block == &block || it.to.block == &block;
        }))
      finish(stream, issued(stream));
  }
}

void destroy_streams_and_events(const Context& context) {
  for (auto& [handle, stream] : state().streams) {
    if (stream.context != &context) continue;
    while (!stream.queue.empty()) drop_front(stream);
    stream.context = nullptr;
  }
  for (auto& [handle, event] : state().events)
    if (event.context == &context) event.context = nullptr;
}

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
extern "C" {

int cuStreamCreate(Handle* handle, unsigned flags) {
  MODEL_ENTER(context);
  if (flags > stream_non_blocking) return invalid_value;
  make_stream(*call.context, flags == 0);
  *handle = state().streams.rbegin()->first;
  return success;
}

int cuStreamDestroy_v2(Handle handle) {
  MODEL_ENTER(start);
  Stream* stream = live(state().streams, handle);
  if (stream == nullptr) return invalid_handle;
  finish(*stream, issued(*stream));
  stream->context = nullptr;
  return success;
}

int cuStreamSynchronize(Handle handle) {
  Call call{nullptr, Needs::context};
  if (call.error != success) return call.error;
  Stream* stream = stream_of(call, handle);
  if (stream == nullptr) return invalid_handle;
  finish_implied(*stream);
  wait_for(call, *stream, issued(*stream));
  return outcome(__func__, take_error(*stream));
}

int cuCtxSynchronize() {
  MODEL_ENTER(context);
  int error = success;
  for (auto& [handle, stream] : state().streams) {
    if (stream.context != call.context) continue;
    wait_for(call, stream, issued(stream));
    error = std::max(error, take_error(stream));
  }
  return error;
}

int cuEventCreate(Handle* handle, unsigned flags) {
  MODEL_ENTER(context);
  if (flags > 7) return invalid_value;
  *handle = new_handle();
  state().events.emplace(*handle, Event{call.context});
  return success;
}

int cuEventDestroy_v2(Handle handle) {
  MODEL_ENTER(start);
  Event* event = live(state().events, handle);
  if (event == nullptr) return invalid_handle;
  event->context = nullptr;
  return success;
}

int cuEventRecord(Handle handle, Handle stream_handle) {
  MODEL_ENTER(context);
  Event* event = live(state().events, handle);
  Stream* stream = stream_of(call, stream_handle);
  if (event == nullptr || stream == nullptr || event->context != stream->context)
    return invalid_handle;
  finish_implied(*stream);
  const int refusals = 1 + static_cast<int>(state().random() % 3);
  *event = {event->context, stream, issued(*stream), refusals, take_error(*stream)};
  return success;
}

int cuEventQuery(Handle handle) {
  Call call{nullptr, Needs::start};
  if (call.error != success) return call.error;
  Event* event = live(state().events, handle);
  if (event == nullptr) return invalid_handle;
  const int failure = injected(__func__);
  if (event->stream != nullptr && event->stream->finished < event->awaited) {
    if (event->refusals >= 0) --event->refusals;
    const bool late = event->refusals >= 0 || now() < due_at(*event->stream, event->awaited);
    if (failure == not_ready || (late && failure == success)) return not_ready;
    finish(*event->stream, event->awaited);
  }
  return failure != success ? failure : event->error;
}

int cuEventSynchronize(Handle handle) {
  Call call{nullptr, Needs::context};
  if (call.error != success) return call.error;
  const Event* event = live(state().events, handle);
  if (event == nullptr) return invalid_handle;
  if (event->stream != nullptr) wait_for(call, *event->stream, event->awaited);
  return outcome(__func__, event->error);
}

int cuMemcpy2DAsync_v2(const Copy2D* copy, Handle stream) {
  MODEL_ENTER(context);
  return copy_later(call, *copy, stream);
}

int cuMemcpyAsync(Pointer to, Pointer from, std::size_t size, Handle stream) {
  MODEL_ENTER(context);
  return copy_later(call, {either(from), either(to), size, 1}, stream);
}

int cuMemcpyHtoDAsync_v2(Pointer to, const void* from, std::size_t size, Handle stream) {
  MODEL_ENTER(context);
  return copy_later(call, {host(from), device(to), size, 1}, stream);
}

int cuMemcpyDtoHAsync_v2(void* to, Pointer from, std::size_t size, Handle stream) {
  MODEL_ENTER(context);
  return copy_later(call, {device(from), host(to), size, 1}, stream);
}

int cuMemcpy(Pointer to, Pointer from, std::size_t size) {
  MODEL_ENTER(context);
  return copy_now(call, {either(from), either(to), size, 1});
}

int cuMemcpyHtoD_v2(Pointer to, const void* from, std::size_t size) {
  MODEL_ENTER(context);
  return copy_now(call, {host(from), device(to), size, 1});
}

int cuMemcpyDtoH_v2(void* to, Pointer from, std::size_t size) {
  MODEL_ENTER(context);
  return copy_now(call, {device(from), host(to), size, 1});
}

int cuMemcpyDtoD_v2(Pointer to, Pointer from, std::size_t size) {
  MODEL_ENTER(context);
  return copy_now(call, {device(from), device(to), size, 1});
}

int cuMemsetD8_v2(Pointer to, unsigned char value, std::size_t size) {
  MODEL_ENTER(context);
  const std::vector<unsigned char> values(size, value);
  return copy_now(call, {host(values.data()), device(to), size, 1});
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tagwire::cuda::model
