/* What callbacks.F90 asks of C. */
#include <mpi.h>
#include <stddef.h>
#include <stdint.h>

intptr_t attribute_read_in_c(MPI_Fint comm, int keyval, int bytes) {
  void* value = NULL;
  int flag = 0;
  MPI_Comm_get_attr(MPI_Comm_f2c(comm), keyval, &value, &flag);
  if (!flag) return 0;
  return bytes == sizeof(int) ? *(int*)value : *(MPI_Aint*)value;
}

int keyval_set_in_c(MPI_Fint comm, void* address) {
  int keyval = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
  MPI_Comm_set_attr(MPI_Comm_f2c(comm), keyval, address);
  return keyval;
}

MPI_Fint duplicate_in_c(MPI_Fint comm) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_Comm_f2c(comm), &copy);
  return MPI_Comm_c2f(copy);
}

int reduced_in_c(int left, int right, MPI_Fint op) {
  MPI_Reduce_local(&left, &right, 1, MPI_INTEGER, MPI_Op_f2c(op));
  return right;
}
