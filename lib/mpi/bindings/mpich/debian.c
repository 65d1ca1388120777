/* libmpich.so.12 has nothing but its name, and a reference that makes it load libmpi.so.12. */
#include <mpi.h>

__attribute__((used)) static int (*const needed)(void) = PMPI_Finalize;
