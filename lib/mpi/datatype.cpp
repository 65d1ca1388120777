#include "lib/mpi/datatype.hpp"

#include <algorithm>

#include "lib/base/bytes.hpp"
#include "lib/mpi/text.hpp"

namespace tagwire::mpi {

/// Calls `visit(memory, position, length)` for the runs of memory that hold `length` bytes of the
/// message from `offset` on. `position` counts from `offset`.
template <class Visit>
void Elements::for_each_run(std::size_t offset, std::size_t length, const Visit& visit) const {
  if (type_->contiguous()) return visit(base_ + offset, 0, length);
  std::byte* element = base_ + static_cast<std::ptrdiff_t>(offset / type_->size) * type_->extent;
  std::size_t skip = offset % type_->size;
  for (std::size_t position = 0; position < length; element += type_->extent) {
    for (const Block& block : type_->blocks) {
      const std::size_t skipped = std::min(skip, block.length);
      const std::size_t run = std::min(block.length - skipped, length - position);
      visit(element + block.offset + skipped, position, run);
      skip -= skipped;
      position += run;
    }
  }
}

void Elements::pack(std::size_t offset, MutableBytes out) {
  for_each_run(offset, out.size(), [&](std::byte* memory, std::size_t position, std::size_t run) {
    copy_bytes(out.data() + position, memory, run);
  });
}

void Elements::unpack(std::size_t offset, Bytes in) {
  for_each_run(offset, in.size(), [&](std::byte* memory, std::size_t position, std::size_t run) {
    copy_bytes(memory, in.data() + position, run);
  });
}

void copy(Elements from, Elements to) {
  const std::size_t bytes = std::min(from.bytes(), to.bytes());
  if (to.type().contiguous()) return from.pack(0, {to.base(), bytes});
  if (from.type().contiguous()) return to.unpack(0, {from.base(), bytes});
  std::array<std::byte, 4096> stage;
  for (std::size_t offset = 0; offset < bytes; offset += stage.size()) {
    const MutableBytes piece{stage.data(), std::min(stage.size(), bytes - offset)};
    from.pack(offset, piece);
    to.unpack(offset, piece);
  }
}

namespace {

template <class Count>
int type_size(Call call, MPI_Datatype datatype, Count* size) {
  const Datatype* type = nullptr;
  if (call.check_datatype(datatype, type) && call.check_pointer(size, "size")) *size = type->size;
  return call.error();
}

}  // namespace

TAGWIRE_MPI(MPI_Type_size)(MPI_Datatype datatype, int* size) {
  return type_size(Call{__func__}, datatype, size);
}

TAGWIRE_MPI(MPI_Type_size_c)(MPI_Datatype datatype, MPI_Count* size) {
  return type_size(Call{__func__}, datatype, size);
}

TAGWIRE_MPI(MPI_Type_get_extent)(MPI_Datatype datatype, MPI_Aint* lb, MPI_Aint* extent) {
  Call call{__func__};
  const Datatype* type = nullptr;
  if (!call.check_datatype(datatype, type) || !call.check_pointer(lb, "lb") ||
      !call.check_pointer(extent, "extent")) {
    return call.error();
  }
  *lb = 0;
  *extent = type->extent;
  return MPI_SUCCESS;
}

TAGWIRE_MPI(MPI_Type_get_name)(MPI_Datatype datatype, char* type_name, int* resultlen) {
  Call call{__func__};
  const Datatype* type = nullptr;
  if (!call.check_datatype(datatype, type)) return call.error();
  return return_text(call, type->name, type_name, MPI_MAX_OBJECT_NAME, resultlen);
}

TAGWIRE_MPI(MPI_Get_address)(const void* location, MPI_Aint* address) {
  Call call{__func__};
  if (call.check_pointer(address, "address")) *address = reinterpret_cast<MPI_Aint>(location);
  return call.error();
}

}  // namespace tagwire::mpi
