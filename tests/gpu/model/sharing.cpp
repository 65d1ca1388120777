// How the model's memory reaches other processes and adapters: by opening its file again.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "state.hpp"

namespace tagwire::cuda::model {
namespace {

static_assert(sizeof(Origin) <= sizeof(IpcHandle));

/// Negative unless the origin's block still exists.
int open_file_of(const Origin& origin) {
  const std::string path =
      "/proc/" + std::to_string(origin.process) + "/fd/" + std::to_string(origin.file);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || status.st_ino != origin.inode) return -1;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  std::uint64_t id = 0;
  if (pread(file, &id, sizeof id, origin.offset - sizeof id) > 0 && id == origin.id) return file;
  close(file);
  return -1;
}

int import_block(const Origin& origin, Context& context, Pointer* result) {
  const int file = open_file_of(origin);
  if (file < 0) return invalid_handle;
  Block* block = place_block(Kind::imported, origin.size, context);
  if (block != nullptr) {
    block->origin = origin;
    block->device = origin.device;
  }
  const bool mapped = block != nullptr && map_block(*block, file);
  close(file);
  if (!mapped) {
    if (block != nullptr) release(*block);
    return map_failed;
  }
  ++state().record.ipc_opens;
  *result = block->base;
  return success;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are CUDA's names.
extern "C" {

int cuIpcGetMemHandle(IpcHandle* handle, Pointer base) {
  MODEL_ENTER(context);
  Block* block = block_at(base);
  if (block == nullptr || block->base != base || block->kind != Kind::device) return invalid_value;
  // No call of another process could end a copy that this one has left unfinished.
  block->exported = true;
  finish_synchronous_copies(*block);
  *handle = {};
  std::memcpy(handle, &block->origin, sizeof block->origin);
  return success;
}

int cuIpcOpenMemHandle_v2(Pointer* result, IpcHandle handle, unsigned flags) {
  MODEL_ENTER(context);
  Origin origin{};
  std::memcpy(&origin, &handle, sizeof origin);
  if (flags != ipc_lazy_peer_access) return invalid_value;
  if (origin.process == getpid()) return invalid_context;
  for (auto& [base, block] : state().blocks) {
    const Origin& known = block.origin;
    if (block.kind != Kind::imported || known.inode != origin.inode) continue;
    if (known.id == origin.id && block.context == call.context) {
      ++block.opens;
      ++state().record.ipc_opens;
      *result = base;
      return success;
    }
    // Only one context of each device may open the handles of a peer's device.
    if (known.device == origin.device && block.context != call.context &&
        block.context->device == call.context->device)
      return invalid_context;
    if (known.id != origin.id && known.base < origin.base + origin.size &&
        origin.base < known.base + known.size)
      return already_mapped;
  }
  return import_block(origin, *call.context, result);
}

int cuIpcCloseMemHandle(Pointer base) {
  MODEL_ENTER(context);
  Block* block = block_at(base);
  if (block == nullptr || block->base != base || block->kind != Kind::imported)
    return invalid_value;
  if (block->context != call.context) return invalid_context;
  ++state().record.ipc_closes;
  if (--block->opens == 0) release(*block);
  return success;
}

/// The descriptor's position is where the range lies in it.
int cuMemGetHandleForAddressRange(void* handle, Pointer start, std::size_t size, int type,
                                  unsigned long long flags) {
  MODEL_ENTER(context);
  if (!state().has_dma_buf || flags != 0) return not_supported;
  if (type != handle_dma_buf || size == 0 || page_below(start | size) != (start | size))
    return invalid_value;
  const auto after = state().blocks.lower_bound(start + size);
  if (after == state().blocks.begin()) return invalid_value;
  const Block& block = std::prev(after)->second;
  if (block.kind != Kind::device || start < page_below(block.base) ||
      start + size > page_above(block.base + block.size))
    return invalid_value;
  const int file = open_file_of(block.origin);
  if (file < 0) return out_of_memory;
  lseek(file, block.origin.offset + (start - page_below(block.base)), SEEK_SET);
  ++state().record.dma_bufs;
  *static_cast<int*>(handle) = file;
  return success;
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace tagwire::cuda::model
