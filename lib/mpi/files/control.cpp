// The size, modes and consistency of an open file.
#include "lib/mpi/communicators/group.hpp"
#include "lib/mpi/files/file.hpp"

namespace tagwire::mpi {
namespace {

/// The first rank runs `change` once all have ended their earlier accesses.
int change_size(FileCall call, MPI_File fh, MPI_Offset size, int (*change)(int, std::size_t),
                const char* action) {
  if (!call.enter_file(fh)) return call.error();
  File& file = call.file();
  if (call.check_allows(Direction::write) && call.check_seekable() && size < 0)
    call.fail(MPI_ERR_ARG, "size {} is negative", size);
  if (call.agree_on(size, "size") && file.is_first_rank()) {
    call.check_system(change(file.fd.get(), size), action);
    file.unsynced = true;
  }
  call.agree();
  return call.error();
}

}  // namespace

TAGWIRE_MPI(MPI_File_set_size)(MPI_File fh, MPI_Offset size) {
  return change_size(FileCall{__func__}, fh, size, set_size, "resize");
}

TAGWIRE_MPI(MPI_File_preallocate)(MPI_File fh, MPI_Offset size) {
  return change_size(FileCall{__func__}, fh, size, preallocate, "preallocate");
}

TAGWIRE_MPI(MPI_File_get_size)(MPI_File fh, MPI_Offset* size) {
  FileCall call{__func__};
  std::size_t bytes = 0;
  if (!call.enter_file(fh) ||
      !call.check_system(find_size(call.file().fd.get(), bytes), "find the size of")) {
    return call.error();
  }
  return call.give(size, static_cast<MPI_Offset>(bytes), "size");
}

// A rank may have written the data of others, so all learn of any one's failure.
TAGWIRE_MPI(MPI_File_sync)(MPI_File fh) {
  FileCall call{__func__};
  if (!call.enter_file(fh)) return call.error();
  File& file = call.file();
  file.unsynced = false;
  if (!file.has_mode(MPI_MODE_RDONLY) && !call.check_system(sync_to_storage(file.fd.get()), "sync"))
    file.unsynced = true;
  call.agree();
  return call.error();
}

TAGWIRE_MPI(MPI_File_set_atomicity)(MPI_File fh, int flag) {
  FileCall call{__func__};
  if (call.enter_file(fh) && call.agree_on(flag != 0 ? 1 : 0, "flag"))
    call.file().atomic = flag != 0;
  return call.error();
}

TAGWIRE_MPI(MPI_File_get_atomicity)(MPI_File fh, int* flag) {
  FileCall call{__func__};
  return call.enter_file(fh) ? call.give(flag, call.file().atomic, "flag") : call.error();
}

TAGWIRE_MPI(MPI_File_get_amode)(MPI_File fh, int* amode) {
  FileCall call{__func__};
  return call.enter_file(fh) ? call.give(amode, call.file().amode, "amode") : call.error();
}

TAGWIRE_MPI(MPI_File_get_group)(MPI_File fh, MPI_Group* group) {
  FileCall call{__func__};
  if (!call.enter_file(fh)) return call.error();
  return give_group(call, {call.communicator().own_group(), call.communicator().session}, group);
}

}  // namespace tagwire::mpi
