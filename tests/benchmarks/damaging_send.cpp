// Linked into tagwire-bench through the profiling interface, so that --validate has something to
// find: the last byte of every message, or its first number, is wrong.
#include <mpi.h>

namespace {

void damage(const void* data, int length) {
  if (length > 0) static_cast<unsigned char*>(const_cast<void*>(data))[length - 1] ^= 1;
}

/// The first double, as a number.
void damage(const void* data) { *static_cast<double*>(const_cast<void*>(data)) += 1; }

}  // namespace

int MPI_Send(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm) {
  damage(buf, count);
  return PMPI_Send(buf, count, datatype, dest, tag, comm);
}

int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
              MPI_Request* request) {
  if (datatype == MPI_BYTE) damage(buf, count);
  if (datatype != MPI_BYTE) count = 0;  // A face of the solver.
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

int MPI_Sendrecv(const void* out, int count, MPI_Datatype type, int to, int tag, void* in, int,
                 MPI_Datatype, int from, int, MPI_Comm comm, MPI_Status* status) {
  const int result =
      PMPI_Sendrecv(out, count, type, to, tag, in, count, type, from, tag, comm, status);
  damage(in);
  return result;
}

int MPI_Bcast(void* data, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  damage(data, count);
  return PMPI_Bcast(data, count, type, root, comm);
}

int MPI_Allgather(const void* out, int count, MPI_Datatype type, void* in, int, MPI_Datatype,
                  MPI_Comm comm) {
  damage(out, count);
  return PMPI_Allgather(out, count, type, in, count, type, comm);
}

int MPI_Alltoall(const void* out, int count, MPI_Datatype type, void* in, int, MPI_Datatype,
                 MPI_Comm comm) {
  damage(out, count);
  return PMPI_Alltoall(out, count, type, in, count, type, comm);
}

int MPI_Allreduce(const void* out, void* in, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  // The benchmark's own bookkeeping is done in place.
  if (out != MPI_IN_PLACE) damage(out);
  return PMPI_Allreduce(out, in, count, type, op, comm);
}

int MPI_Put(const void* out, int count, MPI_Datatype type, int to, MPI_Aint place, int,
            MPI_Datatype, MPI_Win window) {
  return PMPI_Put(out, count - 1, type, to, place, count - 1, type, window);
}

int MPI_Get(void* in, int count, MPI_Datatype type, int from, MPI_Aint place, int, MPI_Datatype,
            MPI_Win window) {
  return PMPI_Get(in, count - 1, type, from, place, count - 1, type, window);
}

int MPI_Fetch_and_op(const void* out, void* in, MPI_Datatype type, int to, MPI_Aint place, MPI_Op,
                     MPI_Win window) {
  return PMPI_Fetch_and_op(out, in, type, to, place, MPI_NO_OP, window);
}

int MPI_File_write_at_all(MPI_File file, MPI_Offset offset, const void* out, int count,
                          MPI_Datatype type, MPI_Status* status) {
  return PMPI_File_write_at_all(file, offset, out, count - 1, type, status);
}

int MPI_File_read_at(MPI_File file, MPI_Offset offset, void* in, int count, MPI_Datatype type,
                     MPI_Status* status) {
  return PMPI_File_read_at(file, offset, in, count - 1, type, status);
}
