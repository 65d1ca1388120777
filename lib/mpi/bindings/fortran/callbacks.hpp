// The calls that take Fortran procedures and an extra state. C functions stand in for the
// procedures, and find them in the state that C is given.
//
// Operations and error handlers need none. They take their handle by address, and the address of a
// handle is also that of its lower half.
#pragma once

#include <mpi.h>

#include <bit>

namespace tagwire::mpi::fortran {

static_assert(std::endian::native == std::endian::little);

using Procedure = void();

template <class Handle>
using CreateKeyval = int(int (*)(Handle, int, void*, void*, void*, int*),
                         int (*)(Handle, int, void*, void*), int*, void*);
template <class Count>
using Conversion = int(void*, MPI_Datatype, Count, void*, MPI_Offset, void*);
template <class Count>
using RegisterDatarep = int(const char*, Conversion<Count>*, Conversion<Count>*,
                            MPI_Datarep_extent_function*, void*);

/// The attributes are of the same type as `state`.
template <class Handle, class Integer>
int with_callbacks(CreateKeyval<Handle>* create, Procedure* on_copy, Procedure* on_delete,
                   int* keyval, Integer state);
int with_callbacks(decltype(MPI_Grequest_start)* start, Procedure* on_query, Procedure* on_free,
                   Procedure* on_cancel, MPI_Aint state, MPI_Request* request);
template <class Count>
int with_callbacks(RegisterDatarep<Count>* add, const char* name, Procedure* on_read,
                   Procedure* on_write, Procedure* extent, MPI_Aint state);

}  // namespace tagwire::mpi::fortran
