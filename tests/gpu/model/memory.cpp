// The model's allocations, pinned memory and pointer attributes.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "state.hpp"

namespace tagwire::cuda::model {
namespace {

constexpr int unbacked = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

void* as_address(Pointer pointer) { return reinterpret_cast<void*>(pointer); }
Pointer as_pointer(const void* address) { return reinterpret_cast<Pointer>(address); }
std::size_t span_of(const Block& block) {
  return page_above(block.base + block.size) - page_below(block.base);
}

bool overlaps_a_block(Pointer start, std::size_t size) {
  const auto next = state().blocks.lower_bound(start);
  return block_at(start) != nullptr || (next != state().blocks.end() && next->first < start + size);
}

/// The pages that were freed last and will do, or else those above all blocks.
Pointer find_pages(std::size_t span) {
  auto& freed = state().freed;
  std::erase_if(freed, [](Pointer page) { return overlaps_a_block(page, page_above(1)); });
  const auto fits = [&](Pointer page) {
    return span <= state().range_end - page && !overlaps_a_block(page, span);
  };
  if (const auto it = std::find_if(freed.rbegin(), freed.rend(), fits); it != freed.rend())
    return *it;
  Pointer top = state().range_start;
  if (auto last = state().blocks.lower_bound(state().range_end); last != state().blocks.begin()) {
    --last;
    top = std::max(top, page_above(last->first + last->second.size));
  }
  return fits(top) ? top : 0;
}

Block& add_block(Kind kind, Pointer base, std::size_t size, Context& context) {
  const Block block{kind,
                    base,
                    size,
                    ++state().last_id,
                    kind == Kind::pooled ? nullptr : &context,
                    context.device,
                    static_cast<std::byte*>(as_address(base))};
  test::ModelRecord& record = state().record;
  if (block.pinned()) record.pinned_bytes += size;
  record.most_pinned_bytes = std::max(record.most_pinned_bytes, record.pinned_bytes);
  return state().blocks.emplace(base, block).first->second;
}

bool back_with_file(Block& block) {
  const int file = state().file;
  const std::uint64_t offset = state().file_size + page_above(1);
  state().file_size = offset + span_of(block);
  struct stat status {};
  if (ftruncate(file, state().file_size) != 0 || fstat(file, &status) != 0) return false;
  block.origin = {getpid(), file,       block.device, status.st_ino,
                  offset,   block.base, block.size,   block.id};
  return pwrite(file, &block.id, sizeof block.id, offset - sizeof block.id) > 0 &&
         map_block(block, file);
}

int allocate(Kind kind, std::size_t size, Context& context, Pointer* result) {
  if (size == 0 || result == nullptr) return invalid_value;
  Block* block = place_block(kind, size, context);
  if (block == nullptr) return out_of_memory;
  if (block->hidden() ? !back_with_file(*block)
                      : mprotect(as_address(page_below(block->base)), span_of(*block),
                                 PROT_READ | PROT_WRITE) != 0) {
    release(*block);
    return out_of_memory;
  }
  block->portable = true;
  // New memory is not cleared. The rest of a large block stays sparse.
  std::memset(block->bytes, poison, std::min<std::size_t>(size, 1 << 20));
  *result = block->base;
  return success;
}

bool release_if(Pointer base, std::initializer_list<Kind> kinds) {
  Block* block = block_at(base);
  if (block == nullptr || block->base != base || std::ranges::count(kinds, block->kind) == 0)
    return false;
  release(*block);
  return true;
}

template <class T>
int answer(void* place, T value) {
  std::memcpy(place, &value, sizeof value);
  return success;
}

/// Writes as many bytes as the attribute has, and zeros if there is no block.
int get_attribute(const Block* found, int attribute, void* place) {
  static constexpr Block none{};
  const Block& block = found != nullptr ? *found : none;
  const unsigned type = block.pinned() ? memory_host : memory_device;
  switch (attribute) {
    case pointer_context: return answer<Handle>(place, block.context);
    case pointer_type: return answer(place, found != nullptr ? type : 0U);
    case pointer_sync_memops: return answer<unsigned>(place, block.sync_memops);
    case pointer_buffer_id: return answer(place, block.id);
    case pointer_managed: return answer<unsigned>(place, block.kind == Kind::managed);
    case pointer_device: return answer(place, block.device);
    case pointer_range_start: return answer(place, block.base);
    case pointer_range_size: return answer(place, block.size);
    default: return invalid_value;
  }
}

}  // namespace

Pointer page_below(Pointer address) { return address - address % getpagesize(); }
Pointer page_above(Pointer address) { return page_below(address + getpagesize() - 1); }

void reserve_addresses() {
  state().file = memfd_create("cuda-model", MFD_CLOEXEC);
  for (std::size_t size = std::size_t{64} << 30; state().file >= 0 && size > 1 << 20; size /= 2) {
    void* start = mmap(nullptr, size, PROT_NONE, unbacked, -1, 0);
    if (start == MAP_FAILED) continue;
    state().range_start = as_pointer(start);
    state().range_end = state().range_start + size;
    return;
  }
  misuse("the process has no descriptor or no addresses left");
}

Block* block_at(Pointer address) {
  auto it = state().blocks.upper_bound(address);
  if (it == state().blocks.begin()) return nullptr;
  --it;
  return address - it->first < it->second.size ? &it->second : nullptr;
}

Block* place_block(Kind kind, std::size_t size, Context& context) {
  if (size > state().range_end - state().range_start) return nullptr;
  // Nothing promises that a block starts a page.
  const std::size_t lead = size < 64 << 10 && kind != Kind::host ? 512 : 0;
  const Pointer pages = find_pages(page_above(lead + size));
  return pages == 0 ? nullptr : &add_block(kind, pages + lead, size, context);
}

bool map_block(Block& block, int file) {
  void* pages =
      mmap(nullptr, span_of(block), PROT_READ | PROT_WRITE, MAP_SHARED, file, block.origin.offset);
  if (pages == MAP_FAILED) return false;
  block.bytes = static_cast<std::byte*>(pages) + (block.base - page_below(block.base));
  return true;
}

void release(Block& block) {
  finish_synchronous_copies(block);
  if (block.copies > 0) misuse("memory was freed, unpinned or unmapped under an unfinished copy");
  const Pointer pages = page_below(block.base);
  if (block.pinned()) state().record.pinned_bytes -= block.size;
  if (block.kind != Kind::registered) state().freed.push_back(pages);
  if (block.kind == Kind::managed || block.kind == Kind::host) {
    if (mmap(as_address(pages), span_of(block), PROT_NONE, unbacked | MAP_FIXED, -1, 0) ==
        MAP_FAILED)
      misuse("the process has too many mappings");
  } else if (block.hidden() && block.bytes != as_address(block.base)) {
    munmap(as_address(page_below(as_pointer(block.bytes))), span_of(block));
    // Whoever still maps it now reads zeros.
    if (block.kind != Kind::imported) {
      fallocate(state().file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                block.origin.offset - page_above(1), page_above(1) + span_of(block));
    }
  }
  state().blocks.erase(Pointer{block.base});
}

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
extern "C" {

int cuMemAlloc_v2(Pointer* result, std::size_t size) {
  MODEL_ENTER(context);
  return allocate(Kind::device, size, *call.context, result);
}

int cuMemAllocManaged(Pointer* result, std::size_t size, unsigned flags) {
  MODEL_ENTER(context);
  if (flags != attach_global && flags != 2) return invalid_value;
  return allocate(Kind::managed, size, *call.context, result);
}

int cuMemAllocAsync(Pointer* result, std::size_t size, Handle /*stream*/) {
  MODEL_ENTER(context);
  return allocate(Kind::pooled, size, *call.context, result);
}

int cuMemFree_v2(Pointer base) {
  MODEL_ENTER(context);
  if (base == 0) return success;
  return release_if(base, {Kind::device, Kind::pooled, Kind::managed}) ? success : invalid_value;
}

int cuMemHostAlloc(void** result, std::size_t size, unsigned /*flags*/) {
  MODEL_ENTER(context);
  Pointer base = 0;
  const int error = allocate(Kind::host, size, *call.context, &base);
  *result = as_address(base);
  return error;
}

int cuMemAllocHost_v2(void** result, std::size_t size) { return cuMemHostAlloc(result, size, 0); }

int cuMemFreeHost(void* base) {
  MODEL_ENTER(context);
  return release_if(as_pointer(base), {Kind::host}) ? success : invalid_value;
}

int cuMemHostRegister_v2(void* start, std::size_t size, unsigned flags) {
  MODEL_ENTER(context);
  const Pointer base = as_pointer(start);
  const bool ours = base < state().range_end && base + size > state().range_start;
  const bool mapped =
      msync(as_address(page_below(base)), base + size - page_below(base), MS_ASYNC) == 0;
  if (size == 0 || flags > 15 || ours || !mapped) return invalid_value;
  if (overlaps_a_block(base, size)) return already_registered;
  add_block(Kind::registered, base, size, *call.context).portable =
      (flags & register_portable) != 0;
  return success;
}

int cuMemHostUnregister(void* base) {
  MODEL_ENTER(context);
  return release_if(as_pointer(base), {Kind::registered}) ? success : not_registered;
}

int cuPointerGetAttributes(unsigned count, int* attributes, void** places, Pointer address) {
  Call call{__func__, Needs::start};
  ++state().record.pointer_queries;
  if (call.error != success) return call.error;
  const Block* block = block_at(address);
  for (unsigned i = 0; i < count; ++i)
    if (const int error = get_attribute(block, attributes[i], places[i])) return error;
  return count > 0 ? success : invalid_value;
}

int cuPointerGetAttribute(void* place, int attribute, Pointer address) {
  MODEL_ENTER(start);
  const Block* block = block_at(address);
  return block != nullptr ? get_attribute(block, attribute, place) : invalid_value;
}

int cuPointerSetAttribute(const void* value, int attribute, Pointer address) {
  MODEL_ENTER(context);
  Block* block = block_at(address);
  if (block == nullptr || attribute != pointer_sync_memops) return invalid_value;
  if (block->kind == Kind::pooled) return not_supported;
  block->sync_memops = *static_cast<const unsigned*>(value) != 0;
  if (block->sync_memops) finish_synchronous_copies(*block);
  return success;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tagwire::cuda::model
