/* What the translation does by hand, for MPICH's mpi.h. The argument names a case, for two ranks.
 * The cases whose names begin with "own" hold only on tagwire; the others hold on MPICH too. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                             \
  if (!(condition)) {                                                \
    fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
    exit(1);                                                         \
  }

static int rank;
static int other;
static char* program;

static int class_of(int code) {
  int error_class = -1;
  MPI_Error_class(code, &error_class);
  return error_class;
}

static void statuses(void) {
  MPI_Status status = {.MPI_SOURCE = 77, .MPI_ERROR = 88};
  int flag = 1;
  MPI_Iprobe(MPI_ANY_SOURCE, 5, MPI_COMM_WORLD, &flag, &status);
  CHECK(!flag && status.MPI_ERROR == 88);
  MPI_Recv(NULL, 0, MPI_INT, MPI_PROC_NULL, 1, MPI_COMM_WORLD, &status);
  CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);
  CHECK(status.MPI_ERROR == 88);
  MPI_Count count = (MPI_Count)5 << 32 | 7;
  MPI_Status_set_elements_x(&status, MPI_BYTE, count);
  MPI_Status_set_cancelled(&status, 1);
  CHECK(status.count_lo == 7 && status.count_hi_and_cancelled == 11);
  MPI_Fint fortran[MPI_F_STATUS_SIZE];
  MPI_Status_set_tag(&status, 3);
  MPI_Status_c2f(&status, fortran);
  CHECK(fortran[MPI_F_TAG] == 3 && fortran[MPI_F_SOURCE] == MPI_PROC_NULL);
  MPI_Get_count_c(&status, MPI_BYTE, &count);
  MPI_Test_cancelled(&status, &flag);
  CHECK(flag && count == ((MPI_Count)5 << 32 | 7));
}

enum { many = 1000 };

static void exchange_many(int tag) {
  int in[many];
  int out[many];
  MPI_Request requests[2 * many];
  MPI_Status all[2 * many];
  for (int i = 0; i < many; ++i) {
    out[i] = i + rank;
    MPI_Irecv(&in[i], 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &requests[i]);
    MPI_Isend(&out[i], 1, MPI_INT, other, tag, MPI_COMM_WORLD, &requests[many + i]);
  }
  MPI_Waitall(2 * many, requests, all);
  for (int i = 0; i < many; ++i) {
    CHECK(in[i] == i + other && all[i].MPI_SOURCE == other && all[i].MPI_TAG == tag);
    CHECK(requests[i] == MPI_REQUEST_NULL && requests[many + i] == MPI_REQUEST_NULL);
  }
}

static void exchange_and_finalize(void) {
  exchange_many(0);
  puts("passed");
  MPI_Finalize();
}

/* Thread-local objects have gone by the time that an exit handler runs. */
static void exit_handler(void) {
  exchange_many(0);
  atexit(exchange_and_finalize);
  exit(0);
}

static void* exchange_in_thread(void* tag) {
  for (int round = 0; round < 5; ++round) exchange_many(*(int*)tag);
  return NULL;
}

static void threads(void) {
  int tags[] = {0, 1, 2};
  pthread_t all[3];
  for (int i = 0; i < 3; ++i) pthread_create(&all[i], NULL, exchange_in_thread, &tags[i]);
  for (int i = 0; i < 3; ++i) pthread_join(all[i], NULL);
}

static void removed_functions(void) {
  const int lengths[] = {1, 2, 1};
  MPI_Aint places[] = {-8, 4, 40};
  MPI_Datatype types[] = {MPI_LB, MPI_INT, MPI_UB};
  MPI_Datatype type;
  MPI_Aint number = 0;
  int size = 0;
  MPI_Type_struct(3, (int*)lengths, places, types, &type);
  CHECK(MPI_Type_lb(type, &number) == 0 && number == -8);
  CHECK(MPI_Type_ub(type, &number) == 0 && number == 40);
  CHECK(MPI_Type_size(type, &size) == 0 && size == 8);
  MPI_Datatype nested[] = {MPI_INT, MPI_INT};
  MPI_Datatype outer;
  MPI_Aint nested_places[] = {8, 0};
  MPI_Type_struct(2, (int*)lengths + 1, places + 1, types + 1, &nested[0]);
  MPI_Type_struct(2, (int*)lengths, nested_places, nested, &outer);
  CHECK(MPI_Type_extent(outer, &number) == 0 && number == 48);
  MPI_Type_hvector(2, 1, 100, type, &type);
  CHECK(MPI_Type_extent(type, &number) == 0 && number == 148);
  MPI_Type_hindexed(2, (int*)lengths, places, MPI_INT, &type);
  CHECK(MPI_Type_extent(type, &number) == 0 && number == 20);
  CHECK(MPI_Address(&size, &number) == 0 && number == (MPI_Aint)&size);
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Errhandler_set(MPI_COMM_WORLD, MPI_ERRORS_ABORT);
  CHECK(MPI_Errhandler_get(MPI_COMM_WORLD, &handler) == 0 && handler == MPI_ERRORS_ABORT);
}

/* 19 is the standard ABI's MPI_DISTRIBUTE_DFLT_DARG. */
static void distributed_arrays(void) {
  const int sizes[] = {100, 6};
  const int ways[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK};
  const int lengths[] = {19, MPI_DISTRIBUTE_DFLT_DARG};
  const int grid[] = {2, 1};
  MPI_Datatype type;
  MPI_Type_create_darray(2, 0, 2, sizes, ways, lengths, grid, MPI_ORDER_FORTRAN, MPI_CHAR, &type);
  int size = 0;
  CHECK(MPI_Type_size(type, &size) == 0 && size == 3 * 19 * 6);
  int numbers[12];
  MPI_Type_get_contents(type, 12, 0, 1, numbers, NULL, &type);
  CHECK(type == MPI_CHAR && numbers[11] == MPI_ORDER_FORTRAN);
  CHECK(!memcmp(numbers + 5, ways, sizeof ways) && !memcmp(numbers + 7, lengths, sizeof lengths));
}

static void unusual_values(void) {
  MPI_Gather((void*)1, 0, MPI_INT, (void*)2, 0, MPI_INT, 0, MPI_COMM_WORLD);
  const int neighbours[] = {MPI_PROC_NULL, other};
  int seen[] = {7, 7};
  MPI_Comm graph;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 2, neighbours, MPI_UNWEIGHTED, 2, neighbours,
                                 MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
  MPI_Neighbor_allgather(&rank, 1, MPI_INT, seen, 1, MPI_INT, graph);
  CHECK(seen[0] == 7 && seen[1] == other);
  MPI_Dist_graph_neighbors(graph, 2, seen, MPI_UNWEIGHTED, 2, seen, MPI_UNWEIGHTED);
  CHECK(seen[0] == MPI_PROC_NULL && seen[1] == other);
}

static int attribute(MPI_Win win, int keyval) {
  int* value = NULL;
  int flag = 0;
  win == MPI_WIN_NULL ? MPI_Comm_get_attr(MPI_COMM_WORLD, keyval, (void*)&value, &flag)
                      : MPI_Win_get_attr(win, keyval, (void*)&value, &flag);
  CHECK(flag);
  return *value;
}

static void predefined_attributes(void) {
  int added = 0;
  MPI_Add_error_class(&added);
  CHECK(added > MPI_ERR_LASTCODE && attribute(MPI_WIN_NULL, MPI_LASTUSEDCODE) >= added);
  CHECK(class_of(added) == added);
  CHECK(attribute(MPI_WIN_NULL, MPI_IO) == MPI_ANY_SOURCE);
  MPI_Win win;
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  CHECK(attribute(win, MPI_WIN_CREATE_FLAVOR) == MPI_WIN_FLAVOR_DYNAMIC);
  CHECK(attribute(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
  MPI_Win_free(&win);
  void* address = NULL;
  int size = 0;
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  MPI_Buffer_detach((void*)&address, &size);
  CHECK(address == MPI_BUFFER_AUTOMATIC);
}

static int seen_class;
static int seen_code;
static void note_code(MPI_Comm* comm, int* code, ...) {
  seen_code = *comm == MPI_COMM_SELF ? *code : 0;
}
static MPI_File seen_file;
static void note_file_error(MPI_File* file, int* code, ...) {
  seen_file = *file;
  seen_class = class_of(*code);
}
static void note_error(MPI_Comm comm, int code, void* state) {
  *(MPI_Comm*)state = comm;
  seen_class = class_of(code);
}
static void add_state(void* in, void* inout, MPI_Count count, MPI_Datatype type, void* state) {
  CHECK(type == MPI_INT && count == 1);
  *(int*)inout += *(int*)in + *(int*)state;
}
static void destroy(void* state) { *(int*)state = -1; }

static void callbacks(void) {
  MPI_Errhandler handler;
  MPI_File file;
  MPI_File_create_errhandler(note_file_error, &handler);
  MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
  MPI_File_set_errhandler(file, handler);
  MPI_File_call_errhandler(file, MPI_ERR_NO_SPACE);
  CHECK(seen_file == file && seen_class == MPI_ERR_NO_SPACE);
  CHECK(MPI_File_f2c(MPI_File_c2f(file)) == file && MPI_File_c2f(MPI_FILE_NULL) == 0);
  CHECK(MPI_File_close(&file) == 0 && file == MPI_FILE_NULL);

  MPI_Errhandler_create(note_code, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  const int codes[] = {54, 1001, 16383, 100000, MPI_ERR_LASTCODE - 1};
  for (int i = 0; i < 5; ++i)
    CHECK(MPI_Comm_call_errhandler(MPI_COMM_SELF, codes[i]) == 0 && seen_code == codes[i]);

  int state = 0;
  MPI_Comm comm;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPIX_Comm_create_errhandler_x(note_error, destroy, &state, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  MPI_Bcast(&rank, 1, MPI_INT, 2, comm);
  CHECK(state == comm && seen_class == MPI_ERR_ROOT);
  MPI_Comm_free(&comm);
  CHECK(state == -1);

  MPI_Op op;
  int sum = 1;
  state = 40;
  MPIX_Op_create_x(add_state, destroy, 1, &state, &op);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, MPI_COMM_WORLD);
  CHECK(sum == 42 && MPI_Op_free(&op) == 0 && state == -1);
}

static int describe(void* state, MPI_Status* status) {
  status->MPI_SOURCE = -4;
  status->MPI_TAG = *(int*)state;
  MPI_Status_set_cancelled(status, 0);
  return MPI_Status_set_elements(status, MPI_INT, 3);
}
static int release(void* state) { return *(int*)state = MPI_SUCCESS; }
static int cancel(void* state, int complete) { return state == NULL || complete; }

static void generalized_requests(void) {
  int state = 9;
  int count = 0;
  MPI_Request request;
  MPI_Status status;
  MPI_Grequest_start(describe, release, cancel, &state, &request);
  MPI_Grequest_complete(request);
  CHECK(MPI_Wait(&request, &status) == MPI_SUCCESS && state == 0);
  MPI_Get_count(&status, MPI_INT, &count);
  CHECK(status.MPI_SOURCE == -4 && status.MPI_TAG == 9 && count == 3);
}

/* 0x101 is the standard ABI's MPI_COMM_WORLD, -2 its MPI_ANY_TAG and -4 its MPI_ROOT. */
static void own_bad_arguments(void) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Comm freed;
  MPI_Group group;
  MPI_Comm_dup(MPI_COMM_WORLD, &freed);
  MPI_Comm_group(freed, &group);
  MPI_Comm copy = freed;
  MPI_Comm_free(&copy);
  const MPI_Comm bad[] = {0,       1,     -1,   0x101, 0x2000, 0x44000002, MPI_COMM_NULL,
                          MPI_INT, group, freed};
  int number = 0;
  for (size_t i = 0; i < sizeof bad / sizeof *bad; ++i) {
    CHECK(MPI_Comm_size(bad[i], &number) == MPI_ERR_COMM);
    copy = bad[i];
    CHECK(MPI_Comm_free(&copy) == MPI_ERR_COMM && copy == bad[i]);
  }
  CHECK(MPI_Type_size(0x209, &number) == MPI_ERR_TYPE);
  CHECK(MPI_Type_size(0x4c00024c, &number) == MPI_ERR_TYPE); /* MPIX_BFLOAT16 */
  CHECK(MPI_Type_size(MPIX_C_FLOAT16, &number) == MPI_SUCCESS && number == 2);
  CHECK(MPI_Iprobe(0, -2, MPI_COMM_WORLD, &number, MPI_STATUS_IGNORE) == MPI_ERR_TAG);
  CHECK(MPI_Send(NULL, 0, MPI_INT, -4, 0, MPI_COMM_WORLD) == MPI_ERR_RANK);
  CHECK(MPI_Comm_dup(MPI_COMM_WORLD, NULL) == MPI_ERR_ARG);
  MPI_Request requests[] = {MPI_REQUEST_NULL, 4096};
  CHECK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) == MPI_ERR_REQUEST && requests[1] == 4096);
  CHECK(MPI_Waitall(-1, requests, MPI_STATUSES_IGNORE) != MPI_SUCCESS);
  MPI_File file;
  CHECK(MPI_File_open(MPI_COMM_SELF, "/dev/null", MPI_MODE_RDONLY | 512, MPI_INFO_NULL, &file) ==
        MPI_ERR_AMODE);
}

static size_t allocations;
void* __libc_malloc(size_t size);  // NOLINT(bugprone-reserved-identifier): glibc's name
void* malloc(size_t size) {
  __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
  return __libc_malloc(size);
}

/* No message arrives, since the library below may allocate for one that is unexpected. */
static void own_allocations(void) {
  MPI_Request requests[2 * many];
  MPI_Status all[2 * many];
  size_t before = 0;
  for (int round = 0; round < 10; ++round) {
    for (int i = 0; i < many; ++i) {
      MPI_Send(&i, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD);
      MPI_Recv(&i, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, all);
      MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &requests[many + i]);
      MPI_Irecv(&rank, 1, MPI_INT, other, 0, MPI_COMM_WORLD, &requests[i]);
      MPI_Cancel(&requests[i]);
    }
    MPI_Waitall(2 * many, requests, all);
    if (round == 0) before = allocations;
  }
  CHECK(before > 0 && allocations == before);
  MPI_Barrier(MPI_COMM_WORLD);
}

/* Its child runs it too. */
static void own_spawning(void) {
  MPI_Comm others;
  MPI_Comm_get_parent(&others);
  if (others != MPI_COMM_NULL) {
    MPI_Comm_disconnect(&others);
    exit(MPI_Finalize());
  }
  char* argv[] = {"own_spawning", NULL};
  char** argvs[] = {argv};
  const int maxprocs = 2;
  MPI_Info info;
  MPI_Info_create(&info);
  MPI_Info_set(info, "soft", "1");
  int codes[3] = {-1, -1, 53};
  MPI_Comm_spawn_multiple(rank == 0 ? 1 : 1 << 30, &program, argvs, &maxprocs, &info, 0,
                          MPI_COMM_WORLD, &others, codes);
  CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_ERR_SPAWN && codes[2] == 53);
  MPI_Comm_disconnect(&others);
  char port[MPI_MAX_PORT_NAME];
  MPI_Open_port(MPI_INFO_NULL, port);
  CHECK(strnlen(port, sizeof port) < sizeof port);
  MPI_Close_port(port);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  CHECK(class_of(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &others)) ==
        MPI_ERR_PORT);
}

static void own_lacking_extension(void) {
  MPIX_Stream stream;
  MPIX_Stream_create(MPI_INFO_NULL, &stream);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
  } cases[] = {
#define CASE(name) {#name, name}
      CASE(statuses),           CASE(threads),
      CASE(unusual_values),     CASE(removed_functions),
      CASE(distributed_arrays), CASE(predefined_attributes),
      CASE(callbacks),          CASE(generalized_requests),
      CASE(own_bad_arguments),  CASE(own_allocations),
      CASE(own_spawning),       CASE(own_lacking_extension),
      CASE(exit_handler),
  };
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
  CHECK(argc == 2 && provided == MPI_THREAD_MULTIPLE);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  other = 1 - rank;
  program = argv[0];
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    if (strcmp(cases[i].name, argv[1]) != 0) continue;
    cases[i].run();
    puts("passed");
  }
  return MPI_Finalize();
}
