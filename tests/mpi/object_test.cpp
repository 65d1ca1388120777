// What Open MPI 4 cannot judge: sessions, large counts, leaks, and the words of errors.
#include <malloc.h>

#include <vector>

#include "fixture.hpp"

namespace {

TEST(Sessions, WorkWithoutMpiInit) {
  MPI_Session session = MPI_SESSION_NULL;
  ASSERT_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
  MPI_Group group = MPI_GROUP_NULL;
  EXPECT_NE(MPI_Group_from_session_pset(session, "mpi://NOBODY", &group), MPI_SUCCESS);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
  int value = 1;
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm);
  EXPECT_EQ(value, 2);
  MPI_Initialized(&value);
  EXPECT_EQ(value, 0);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  EXPECT_EQ(MPI_Session_finalize(&session), MPI_SUCCESS);
}

int code_of_failed_start = MPI_SUCCESS;

void note_failed_start(MPI_Session* session, int* code, ...) {
  EXPECT_EQ(*session, MPI_SESSION_NULL);
  code_of_failed_start = *code;
}

TEST(Sessions, AFailureToStartGoesToTheGivenHandler) {
  MPI_Session session = MPI_SESSION_NULL;
  EXPECT_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, nullptr), MPI_ERR_ARG);

  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Session_create_errhandler(note_failed_start, &handler);
  EXPECT_EQ(MPI_Session_init(reinterpret_cast<MPI_Info>(7), handler, &session), MPI_ERR_INFO);
  EXPECT_EQ(code_of_failed_start, MPI_ERR_INFO);

  ASSERT_EQ(MPI_Session_init(MPI_INFO_NULL, handler, &session), MPI_SUCCESS);
  MPI_Errhandler_free(&handler);
  EXPECT_EQ(MPI_Session_finalize(&session), MPI_SUCCESS);
}

// One that stayed open would keep MPI_Finalize from leaving the job.
TEST_F(Mpi, ARefusedSessionIsNotLeftOpen) {
  MPI_Session session = MPI_SESSION_NULL;
  expect_error(MPI_Session_init(MPI_INFO_NULL, reinterpret_cast<MPI_Errhandler>(7), &session),
               MPI_ERR_ERRHANDLER, "MPI_Session_init");
  EXPECT_EQ(session, MPI_SESSION_NULL);
}

TEST_F(Mpi, TheEndOfASessionTellsOfABufferedMessageThatWasLost) {
  MPI_Session session = MPI_SESSION_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
  MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
  const std::vector<char> data(large);
  if (rank == 0) MPI_Bsend(data.data(), large, MPI_CHAR, peer, 0, comm);
  MPI_Barrier(comm);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
  EXPECT_EQ(MPI_Session_finalize(&session), rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS);
}

TEST_F(Mpi, CommunicatorsLeakNothing) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm_group(world, &group);
  const auto heap_after = [&](int rounds) {
    for (MPI_Comm made[4]; rounds > 0; --rounds) {
      MPI_Comm_dup(world, &made[0]);
      MPI_Comm_split(made[0], 0, -rank, &made[1]);
      MPI_Comm_create_group(world, group, 0, &made[2]);
      MPI_Comm_idup(made[1], &made[3], &request);
      MPI_Wait(&request, &status);
      for (MPI_Comm& comm : made) {
        MPI_Barrier(comm);
        MPI_Comm_free(&comm);
      }
    }
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const std::size_t before = heap_after(1000);
  EXPECT_LT(heap_after(25000), before + 50000);
  MPI_Group_free(&group);
}

TEST_F(Mpi, LargeCountsDescribeMoreThanAnIntHolds) {
  constexpr MPI_Count many = MPI_Count{3} << 31;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector_c(many, 1, 2, MPI_SHORT, &type);
  MPI_Type_commit(&type);
  MPI_Count size = 0;
  MPI_Type_size_c(type, &size);
  EXPECT_EQ(size, 2 * many);
  MPI_Type_size(type, &number);
  EXPECT_EQ(number, MPI_UNDEFINED);
  MPI_Type_free(&type);

  const MPI_Count counts[] = {1, 1};
  const MPI_Aint places[] = {1, 0};
  std::vector<int> all(2);
  MPI_Allgatherv_c(&rank, 1, MPI_INT, all.data(), counts, places, MPI_INT, world);
  EXPECT_EQ(all, (std::vector{1, 0}));
}

TEST_F(Mpi, HandlesSurviveBeingIntegers) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world, &comm);
  EXPECT_EQ(MPI_Comm_fromint(MPI_Comm_toint(comm)), comm);
  EXPECT_EQ(MPI_Type_fromint(MPI_Type_toint(MPI_INT)), MPI_INT);
  MPI_Irecv(&number, 1, MPI_INT, rank, 0, comm, &request);
  request = MPI_Request_f2c(MPI_Request_c2f(request));
  MPI_Send(&peer, 1, MPI_INT, rank, 0, comm);
  MPI_Wait(&request, &status);
  EXPECT_EQ(number, peer);
  MPI_Comm_free(&comm);
}

TEST_F(Mpi, NoDataNeedsNoType) {
  EXPECT_EQ(MPI_Recv(nullptr, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, world, &status), MPI_SUCCESS);
}

TEST_F(Mpi, AddressesHaveLogicalOperations) {
  MPI_Aint value = rank * 7;
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_AINT, MPI_LOR, world);
  EXPECT_EQ(value, 1);
}

TEST_F(Mpi, SynonymsHaveTheFirstName) {
  char name[MPI_MAX_OBJECT_NAME];
  MPI_Type_get_name(MPI_LONG_LONG, name, &number);
  EXPECT_STREQ(name, "MPI_LONG_LONG_INT");
  MPI_Type_get_name(MPI_C_FLOAT_COMPLEX, name, &number);
  EXPECT_STREQ(name, "MPI_C_COMPLEX");
}

TEST_F(Mpi, BadArgumentsOfObjectsAreNamed) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  expect_error(MPI_Type_vector(-1, 1, 1, MPI_INT, &type), MPI_ERR_COUNT, "MPI_Type_vector: ");
  MPI_Type_contiguous(2, MPI_INT, &type);
  expect_error(MPI_Send(&number, 0, type, peer, 0, world), MPI_ERR_TYPE, "commit");
  MPI_Type_free(&type);
  type = MPI_INT;
  expect_error(MPI_Type_free(&type), MPI_ERR_TYPE, "predefined");
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group part = MPI_GROUP_NULL;
  MPI_Comm_group(world, &group);
  number = 7;
  expect_error(MPI_Group_incl(group, 1, &number, &part), MPI_ERR_RANK, "7");
  MPI_Group_free(&group);
  MPI_Comm comm = MPI_COMM_NULL;
  expect_error(MPI_Cart_create(world, 1, &number, &rank, 0, &comm), MPI_ERR_ARG, "MPI_Cart_create");
  expect_error(MPI_Cart_coords(world, 0, 1, &number), MPI_ERR_TOPOLOGY, "MPI_Cart_coords");
  expect_error(MPI_Ibcast(&number, 1, MPI_INT, 7, world, &request), MPI_ERR_ROOT,
               "MPI_Ibcast: root");
}

TEST_F(Mpi, TwoGroupsMakeAnInterCommunicatorThatRefusesWhatItCannotDo) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group own = MPI_GROUP_NULL;
  MPI_Group other = MPI_GROUP_NULL;
  MPI_Comm_group(world, &all);
  MPI_Group_incl(all, 1, &rank, &own);
  MPI_Group_incl(all, 1, &peer, &other);
  MPI_Comm comm = MPI_COMM_NULL;
  const auto make = [&](MPI_Group remote) {
    return MPI_Intercomm_create_from_groups(own, 0, remote, 0, "test", MPI_INFO_NULL,
                                            MPI_ERRORS_RETURN, &comm);
  };
  expect_error(make(all), MPI_ERR_GROUP, "is in both groups");
  ASSERT_EQ(make(other), MPI_SUCCESS);
  MPI_Allreduce(&rank, &number, 1, MPI_INT, MPI_SUM, comm);
  EXPECT_EQ(number, peer);

  MPI_Comm unmade = MPI_COMM_NULL;
  expect_error(MPI_Allreduce(MPI_IN_PLACE, &number, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_BUFFER,
               "MPI_IN_PLACE");
  expect_error(MPI_Scan(&rank, &number, 1, MPI_INT, MPI_SUM, comm), MPI_ERR_COMM,
               "inter-communicator");
  expect_error(MPI_Cart_create(comm, 0, nullptr, nullptr, 0, &unmade), MPI_ERR_COMM,
               "inter-communicator");
  expect_error(MPI_Bcast(&number, 1, MPI_INT, 1, comm), MPI_ERR_ROOT, "root rank 1");
  expect_error(MPI_Bcast(&number, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT, "root rank");
  expect_error(MPI_Comm_remote_size(world, &number), MPI_ERR_COMM, "no inter-communicator");
  MPI_Comm_free(&comm);
  for (MPI_Group* group : {&all, &own, &other}) MPI_Group_free(group);
}

}  // namespace
