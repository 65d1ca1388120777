// Linked into tagwire-bench through the profiling interface, so that --validate has something to
// find: the last byte of every message is wrong.
#include <mpi.h>

namespace {

void damage(const void* data, int length) {
  if (length > 0) static_cast<unsigned char*>(const_cast<void*>(data))[length - 1] ^= 1;
}

}  // namespace

int MPI_Send(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
  damage(buf, count);
  return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  damage(buf, count);
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}
