! Lets one source serve mpif.h, mpi and mpi_f08, for which BINDING is 77, 90 and 2008.
#if BINDING == 2008
#define HANDLE(kind) type(kind)
#define NUMBER(handle) handle%MPI_VAL
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, count) type(MPI_Status) :: name(count)
#define FIELD(status, field) status%field
#define FIELDS(statuses, field) statuses%field
#else
#define HANDLE(kind) integer
#define NUMBER(handle) handle
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, count) integer :: name(MPI_STATUS_SIZE, count)
#define FIELD(status, field) status(field)
#define FIELDS(statuses, field) statuses(field, :)
#endif
#define CHECK(condition) call verify_that([condition], __FILE__, __LINE__)
