// Errors that are returned, and what still works after them.
#include <algorithm>
#include <array>

#include "suite.hpp"

#define EXPECT_CLASS(expected, call) expect_class(expected, #expected, call)

namespace comparison {
namespace {

/// Calls on MPI_COMM_WORLD and MPI_COMM_SELF return their errors while the object lives.
class ErrorsReturn {
 public:
  ErrorsReturn() { set(MPI_ERRORS_RETURN); }
  ~ErrorsReturn() { set(MPI_ERRORS_ARE_FATAL); }

 private:
  static void set(MPI_Errhandler handler) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
  }
};

void expect_class(int expected, const char* name, int code) {
  int found = MPI_SUCCESS;
  MPI_Error_class(code, &found);
  note(found == expected ? "gave" : "did not give", name);
  EXPECT(found == expected);

  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  EXPECT(length > 0 && text.at(length) == '\0');
}

bool has_handler(MPI_Comm comm, MPI_Errhandler expected) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_errhandler(comm, &handler);
  const bool same = handler == expected;
  MPI_Errhandler_free(&handler);
  return same;
}

void truncate_one(const Ring& world, int length, bool posted_first) {
  const int room = length / 2;
  const Bytes outgoing = payload(length, world.rank);
  Bytes incoming(length, 0xee);
  int follower = -1;
  std::array<MPI_Request, 4> requests{};
  std::array<MPI_Status, 4> statuses{};
  const auto post = [&] {
    MPI_Irecv(incoming.data(), room, MPI_BYTE, world.previous, 1, world.comm, &requests[0]);
    MPI_Irecv(&follower, 1, MPI_INT, world.previous, 1, world.comm, &requests[1]);
  };
  const auto send = [&] {
    // Synchronous, or Open MPI would not report that it truncated a small send to oneself.
    MPI_Issend(outgoing.data(), length, MPI_BYTE, world.next, 1, world.comm, &requests[2]);
    MPI_Isend(&world.rank, 1, MPI_INT, world.next, 1, world.comm, &requests[3]);
  };
  posted_first ? post() : send();
  MPI_Barrier(world.comm);
  posted_first ? send() : post();

  EXPECT_CLASS(MPI_SUCCESS, MPI_Waitall(3, &requests[1], MPI_STATUSES_IGNORE));
  if (posted_first) {
    EXPECT_CLASS(MPI_ERR_TRUNCATE, MPI_Wait(requests.data(), statuses.data()));
  } else {
    EXPECT_CLASS(MPI_ERR_IN_STATUS, MPI_Waitall(4, requests.data(), statuses.data()));
    EXPECT_CLASS(MPI_ERR_TRUNCATE, statuses[0].MPI_ERROR);
  }
  EXPECT(statuses[0].MPI_SOURCE == world.previous && statuses[0].MPI_TAG == 1);
  // Open MPI writes past the end of the buffer when it truncates a large message.
  EXPECT(is_open_mpi || std::count(incoming.begin() + room, incoming.end(), 0xee) == length - room);
  EXPECT(follower == world.previous);
}

}  // namespace

void truncation(const Ring& world) {
  const ErrorsReturn scope;
  for (const int length : message_lengths()) {
    if (length == 0) continue;
    truncate_one(world, length, true);
    truncate_one(world, length, false);
  }
}

void error_classes(const Ring& world) {
  MPI_Comm comm = world.comm;
  EXPECT(has_handler(comm, MPI_ERRORS_ARE_FATAL));
  const ErrorsReturn scope;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(comm, &copy);
  EXPECT(has_handler(copy, MPI_ERRORS_RETURN));
  MPI_Comm_free(&copy);

  int value = 1;
  int result = 0;
  double real = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  EXPECT_CLASS(MPI_ERR_RANK, MPI_Send(&value, 1, MPI_INT, world.size, 0, comm));
  EXPECT_CLASS(MPI_ERR_RANK, MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm));
  EXPECT_CLASS(MPI_ERR_RANK, MPI_Irecv(&value, 1, MPI_INT, -77, 0, comm, &request));
  EXPECT_CLASS(MPI_ERR_RANK, MPI_Probe(world.size, 0, comm, MPI_STATUS_IGNORE));
  EXPECT_CLASS(MPI_ERR_TAG, MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, comm));
  EXPECT_CLASS(MPI_ERR_TAG, MPI_Recv(&value, 1, MPI_INT, 0, -77, comm, MPI_STATUS_IGNORE));
  EXPECT_CLASS(MPI_ERR_COUNT, MPI_Isend(&value, -1, MPI_INT, 0, 0, comm, &request));
  EXPECT_CLASS(MPI_ERR_COUNT, MPI_Bcast(&value, -1, MPI_INT, 0, comm));
  EXPECT_CLASS(MPI_ERR_TYPE, MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, comm));
  EXPECT_CLASS(MPI_ERR_BUFFER, MPI_Send(nullptr, 1, MPI_INT, 0, 0, comm));
  EXPECT_CLASS(MPI_ERR_COMM, MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
  EXPECT_CLASS(MPI_ERR_COMM, MPI_Comm_size(MPI_COMM_NULL, &result));
  EXPECT_CLASS(MPI_ERR_COMM, MPI_Comm_free(&comm));
  EXPECT_CLASS(MPI_ERR_ROOT, MPI_Bcast(&value, 1, MPI_INT, world.size, comm));
  EXPECT_CLASS(MPI_ERR_OP, MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_OP_NULL, comm));
  EXPECT_CLASS(MPI_ERR_OP, MPI_Allreduce(MPI_IN_PLACE, &real, 1, MPI_DOUBLE, MPI_BXOR, comm));
  request = MPI_REQUEST_NULL;
  EXPECT_CLASS(MPI_ERR_REQUEST, MPI_Start(&request));

  EXPECT_CLASS(MPI_SUCCESS, MPI_Allreduce(&value, &result, 1, MPI_INT, MPI_SUM, comm));
  EXPECT(result == world.size);
}

}  // namespace comparison
