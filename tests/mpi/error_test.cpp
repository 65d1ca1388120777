// A bad argument gets its error class, and a message that names the call and the argument.
#include <array>
#include <cstdint>
#include <vector>

#include "fixture.hpp"

namespace {

using Errors = Mpi;

TEST_F(Errors, NameTheBadRankTagCountOrBuffer) {
  expect_error(MPI_Send(&number, 1, MPI_INT, 2, 0, world), MPI_ERR_RANK,
               "MPI_Send: destination rank 2 ");
  expect_error(MPI_Isend(&number, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, &request), MPI_ERR_RANK,
               "MPI_Isend: destination rank -1 ");
  expect_error(MPI_Probe(-9, 0, world, &status), MPI_ERR_RANK, "MPI_Probe: source rank -9 ");
  expect_error(MPI_Ssend(&number, 1, MPI_INT, 0, MPI_ANY_TAG, world), MPI_ERR_TAG, "tag -2 ");
  expect_error(MPI_Recv(&number, 1, MPI_INT, 0, -5, world, &status), MPI_ERR_TAG,
               "MPI_Recv: tag -5 ");
  expect_error(MPI_Send_init(&number, -3, MPI_INT, 0, 0, world, &request), MPI_ERR_COUNT,
               "MPI_Send_init: count -3 ");
  expect_error(MPI_Send_c(&number, INT64_MAX, MPI_INT, 0, 0, world), MPI_ERR_COUNT,
               "MPI_Send_c: count 9223372036854775807 ");
  expect_error(MPI_Send(nullptr, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER, "null pointer");
  expect_error(MPI_Send(MPI_IN_PLACE, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER, "MPI_IN_PLACE");
  expect_error(MPI_Irecv(&number, 1, MPI_INT, 0, 0, world, nullptr), MPI_ERR_ARG,
               "MPI_Irecv: request is a null pointer");
  expect_error(MPI_Comm_split(world, -4, 0, &world), MPI_ERR_ARG, "color -4 ");
  expect_error(MPI_Comm_get_attr(world, 77, &status, &number), MPI_ERR_KEYVAL, "77 is no");
  expect_error(MPI_Error_class(9999, &number), MPI_ERR_ARG, "9999 is no error code");
  expect_error(MPI_Init(nullptr, nullptr), MPI_ERR_OTHER, "MPI_Init: MPI can be initialized only");
}

TEST_F(Errors, OfTheToolInterfaceAreClassesToo) {
  expect_error(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED, "MPI_T_ERR_NOT_INITIALIZED");
  for (int code = MPI_T_ERR_CANNOT_INIT; code <= MPI_T_ERR_PVAR_NO_ATOMIC; ++code) {
    EXPECT_EQ(MPI_Error_class(code, &number), MPI_SUCCESS);
    EXPECT_EQ(number, code);
  }
}

TEST_F(Errors, RefuseNullHandles) {
  expect_error(MPI_Comm_rank(MPI_COMM_NULL, &number), MPI_ERR_COMM, "is MPI_COMM_NULL");
  expect_error(MPI_Type_size(MPI_DATATYPE_NULL, &number), MPI_ERR_TYPE, "is MPI_DATATYPE_NULL");
  expect_error(MPI_Request_free(&request), MPI_ERR_REQUEST, "is MPI_REQUEST_NULL");
  expect_error(MPI_Comm_free(&world), MPI_ERR_COMM, "cannot be freed");
}

TEST_F(Errors, RefuseInventedHandles) {
  MPI_Comm copy = MPI_COMM_NULL;  // With the request, makes the tables non-empty.
  MPI_Comm_dup(world, &copy);
  MPI_Recv_init(&number, 1, MPI_INT, 0, 0, world, &request);
  for (std::uintptr_t bits : {0UL, 7UL, 0x204UL, 8192UL, 8193UL, 0xdeadbeefUL, ~0UL}) {
    expect_error(MPI_Comm_size(reinterpret_cast<MPI_Comm>(bits), &number), MPI_ERR_COMM,
                 "communicator handle 0x");
    expect_error(MPI_Send(&number, 1, reinterpret_cast<MPI_Datatype>(bits), 0, 0, world),
                 MPI_ERR_TYPE, "datatype handle 0x");
    expect_error(MPI_Comm_set_errhandler(world, reinterpret_cast<MPI_Errhandler>(bits)),
                 MPI_ERR_ERRHANDLER, "error handler handle 0x");
    auto* invented = reinterpret_cast<MPI_Request>(bits);
    expect_error(MPI_Waitall(1, &invented, &status), MPI_ERR_REQUEST,
                 "MPI_Waitall: request handle");
    auto* message = reinterpret_cast<MPI_Message>(bits);
    expect_error(MPI_Mrecv(&number, 1, MPI_INT, &message, &status), MPI_ERR_REQUEST,
                 "message handle 0x");
  }
}

TEST_F(Errors, RefuseFreedHandlesWhoseSlotIsInUseAgain) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world, &comm);
  MPI_Comm stale_comm = comm;
  MPI_Comm_free(&comm);
  MPI_Comm_dup(world, &comm);
  expect_error(MPI_Comm_rank(stale_comm, &number), MPI_ERR_COMM, "has been freed");

  MPI_Recv_init(&number, 1, MPI_INT, 0, 0, world, &request);
  MPI_Request stale = request;
  MPI_Request_free(&request);
  MPI_Recv_init(&number, 1, MPI_INT, 0, 0, world, &request);
  expect_error(MPI_Wait(&stale, &status), MPI_ERR_REQUEST, "has been freed");
}

TEST_F(Errors, RefuseToStartWhatCannotStart) {
  MPI_Isend(&number, 1, MPI_INT, MPI_PROC_NULL, 0, world, &request);
  expect_error(MPI_Start(&request), MPI_ERR_REQUEST, "not persistent");
  MPI_Recv_init(&number, 1, MPI_INT, MPI_PROC_NULL, 0, world, &request);
  EXPECT_EQ(MPI_Start(&request), MPI_SUCCESS);
  expect_error(MPI_Start(&request), MPI_ERR_REQUEST, "already active");
}

TEST_F(Errors, TruncationSparesTheRestOfMemoryAndTheNextMessage) {
  const std::array sent{1, 2, 3};
  std::array room{0, 0, 0};
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Irecv(&room[0], 1, MPI_INT, peer, 0, world, &requests[0]);
  MPI_Irecv(&room[2], 1, MPI_INT, peer, 0, world, &requests[1]);
  MPI_Send(sent.data(), 3, MPI_INT, peer, 0, world);
  MPI_Send(&sent[2], 1, MPI_INT, peer, 0, world);
  EXPECT_EQ(MPI_Waitall(2, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
  expect_error(statuses[0].MPI_ERROR, MPI_ERR_TRUNCATE, "MPI_Waitall: a message of 12 bytes");
  EXPECT_EQ(statuses[0].MPI_SOURCE, peer);
  EXPECT_EQ(statuses[1].MPI_ERROR, MPI_SUCCESS);
  EXPECT_EQ(room, (std::array{1, 0, 3}));
}

TEST_F(Errors, BufferedSendsNeedRoom) {
  std::vector<char> data(large);
  std::vector<char> buffer(large + MPI_BSEND_OVERHEAD);
  expect_error(MPI_Bsend(&number, 1, MPI_INT, peer, 0, world), MPI_ERR_BUFFER, "no buffer is");
  MPI_Buffer_attach(buffer.data(), static_cast<int>(buffer.size()));
  expect_error(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0), MPI_ERR_BUFFER, "already attached");
  EXPECT_EQ(MPI_Bsend(data.data(), large, MPI_CHAR, peer, 0, world), MPI_SUCCESS);
  expect_error(MPI_Bsend(data.data(), large, MPI_CHAR, peer, 0, world), MPI_ERR_BUFFER, "no room");
  MPI_Barrier(world);
  MPI_Recv(data.data(), large, MPI_CHAR, peer, 0, world, &status);
  void* address = nullptr;
  EXPECT_EQ(MPI_Buffer_detach(&address, &number), MPI_SUCCESS);
  EXPECT_EQ(address, buffer.data());
  EXPECT_EQ(number, large + MPI_BSEND_OVERHEAD);
}

std::vector<int> handled;

void record(MPI_Comm* /*comm*/, int* code, ...) { handled.push_back(*code); }

MPI_Errhandler make_recorder() {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(record, &handler);
  return handler;
}

TEST_F(Errors, AHandlerIsInheritedAndOutlivesItsHandleAndItsCommunicator) {
  MPI_Errhandler handler = make_recorder();
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_set_errhandler(world, handler);
  MPI_Errhandler_free(&handler);
  MPI_Comm_dup(world, &comm);
  MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL);
  EXPECT_EQ(MPI_Comm_call_errhandler(comm, MPI_ERR_IO), MPI_SUCCESS);
  MPI_Irecv(nullptr, 0, MPI_INT, peer, 0, comm, &request);
  MPI_Send(&number, 1, MPI_INT, peer, 0, comm);
  MPI_Comm_free(&comm);
  EXPECT_EQ(MPI_Wait(&request, &status), MPI_ERR_TRUNCATE);
  EXPECT_EQ(handled, (std::vector{MPI_ERR_IO, MPI_ERR_TRUNCATE}));
}

TEST_F(Errors, WithNoCommunicatorGoToSelfOnceItHasAHandler) {
  MPI_Comm_set_errhandler(MPI_COMM_SELF, make_recorder());
  EXPECT_EQ(MPI_Type_size(MPI_DATATYPE_NULL, &number), MPI_ERR_TYPE);
  EXPECT_EQ(handled, std::vector{MPI_ERR_TYPE});
}

TEST_F(Errors, OfACallWithoutAParentGoToTheHandlerThatItIsGiven) {
  MPI_Errhandler recorder = make_recorder();
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Comm_group(world, &group);
  MPI_Comm_create_from_group(group, nullptr, MPI_INFO_NULL, recorder, &made);
  MPI_Intercomm_create_from_groups(group, 0, MPI_GROUP_NULL, 0, "", MPI_INFO_NULL, recorder, &made);
  MPI_Comm_create_from_group(group, "right", MPI_INFO_NULL, recorder, &made);
  MPI_Type_size(MPI_DATATYPE_NULL, &number);
  EXPECT_EQ(handled, (std::vector{MPI_ERR_ARG, MPI_ERR_GROUP}));
}

TEST(Sessions, WarnOfAnUnknownThreadLevel) {
  MPI_Info info = MPI_INFO_NULL;
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Info_create(&info);
  for (const std::string level : {"MPI_THREADS_MULTIPLE", "MPI_THREAD_FUNNELED"}) {
    MPI_Info_set(info, "thread_level", level.c_str());
    testing::internal::CaptureStderr();
    EXPECT_EQ(MPI_Session_init(info, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
    const bool warned = testing::internal::GetCapturedStderr().find(level) != std::string::npos;
    EXPECT_EQ(warned, level == "MPI_THREADS_MULTIPLE");
    MPI_Session_finalize(&session);
  }
  MPI_Info_free(&info);
}

TEST_F(Mpi, AKeyMayBeFreedAgainWhileAnAttributeHasIt) {
  const auto free_key = [](MPI_Comm, int key, void*, void*) { return MPI_Comm_free_keyval(&key); };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_DUP_FN, free_key, &key, nullptr);
  std::array<MPI_Comm, 2> comms{};
  for (MPI_Comm& comm : comms) {
    MPI_Comm_dup(world, &comm);
    MPI_Comm_set_attr(comm, key, nullptr);
  }
  EXPECT_EQ(MPI_Comm_free(&comms[0]), MPI_SUCCESS);
  expect_error(MPI_Type_free_keyval(&key), MPI_ERR_KEYVAL, "is no key");
  EXPECT_EQ(MPI_Comm_free(&comms[1]), MPI_SUCCESS);
  expect_error(MPI_Comm_free_keyval(&key), MPI_ERR_KEYVAL, "is no key");
}

TEST_F(Mpi, AnAddedErrorClassGoesOnlyAfterItsCodesAndStrings) {
  int code = 0;
  MPI_Add_error_class(&number);
  MPI_Add_error_code(number, &code);
  MPI_Add_error_string(code, "words");
  expect_error(MPI_Remove_error_class(number), MPI_ERR_ARG, "still has codes");
  expect_error(MPI_Remove_error_code(code), MPI_ERR_ARG, "still has a string");
  MPI_Remove_error_string(code);
  EXPECT_EQ(MPI_Remove_error_code(code), MPI_SUCCESS);
  EXPECT_EQ(MPI_Remove_error_class(number), MPI_SUCCESS);
}

}  // namespace
