// The fault-tolerance calls in real jobs. It is a program of its own, since being linked against
// them changes what a receive from any source does.
#include <gtest/gtest.h>
#include <mpi-ext.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "tests/mpi/rank_and_size.hpp"

namespace {

using namespace std::chrono_literals;

bool is_revoked(MPI_Comm comm) {
  int flag = 0;
  MPIX_Comm_is_revoked(comm, &flag);
  return flag != 0;
}

/// The world ranks of what MPIX_Comm_get_failed or its like gives.
std::vector<int> listed_by(int (*query)(MPI_Comm, MPI_Group*), MPI_Comm comm) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Group everyone = MPI_GROUP_NULL;
  query(comm, &group);
  MPI_Comm_group(MPI_COMM_WORLD, &everyone);
  int size = 0;
  MPI_Group_size(group, &size);
  std::vector<int> ranks(size);
  for (int i = 0; i < size; ++i) MPI_Group_translate_ranks(group, 1, &i, everyone, &ranks[i]);
  MPI_Group_free(&group);
  MPI_Group_free(&everyone);
  return ranks;
}

void revoke_on_error(MPI_Comm* comm, int* /*code*/, ...) { MPIX_Comm_revoke(*comm); }

int await(MPI_Request& request) { return MPI_Wait(&request, MPI_STATUS_IGNORE); }

int receive_nothing(int from, MPI_Comm comm) {
  return MPI_Recv(nullptr, 0, MPI_INT, from, 0, comm, MPI_STATUS_IGNORE);
}

class Ulfm : public testing::Test {
 protected:
  Ulfm() {
    int provided = 0;
    const bool threads = std::getenv("TAGWIRE_QUEUES") != nullptr;
    MPI_Init_thread(nullptr, nullptr, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    rank = rank_in(world);
    size = size_of(world);
  }
  ~Ulfm() override { MPI_Finalize(); }

  /// Runs `blocked` on all ranks but the last, which revokes the communicator once they are in it.
  void expect_interrupted(const std::function<int(MPI_Comm)>& blocked, int collectives = 0) const {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(world, &comm);
    for (int call = 0; call < collectives; ++call) MPI_Barrier(comm);
    MPI_Barrier(world);
    if (rank == size - 1) {
      std::this_thread::sleep_for(3ms);
      MPIX_Comm_revoke(comm);
    } else {
      EXPECT_EQ(blocked(comm), MPIX_ERR_REVOKED);
      EXPECT_TRUE(is_revoked(comm));
    }
    EXPECT_EQ(MPI_Bcast(nullptr, 0, MPI_INT, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);
  }

  /// The victim goes once all have asked for that.
  void lose(int victim, MPI_Comm comm) const {
    MPI_Gather(nullptr, 0, MPI_INT, nullptr, 0, MPI_INT, victim, comm);
    if (rank == victim) std::raise(SIGKILL);
  }

  MPI_Comm world = MPI_COMM_WORLD;
  int rank = 0;
  int size = 0;
};

using Revoking = Ulfm;

TEST_F(Revoking, InterruptsEachKindOfMessage) {
  std::vector<char> large(1 << 20);
  const int bytes = static_cast<int>(large.size());
  const int last = size - 1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Message message = MPI_MESSAGE_NULL;
  expect_interrupted([&](MPI_Comm comm) { return receive_nothing(last, comm); });
  expect_interrupted([&](MPI_Comm comm) { return receive_nothing(MPI_ANY_SOURCE, comm); });
  expect_interrupted([&](MPI_Comm comm) { return MPI_Ssend(nullptr, 0, MPI_INT, last, 0, comm); });
  expect_interrupted([&](MPI_Comm comm) {
    return MPI_Send(large.data(), bytes, MPI_CHAR, (rank + 1) % size, 0, comm);
  });
  expect_interrupted([&](MPI_Comm comm) { return MPI_Probe(last, 0, comm, MPI_STATUS_IGNORE); });
  expect_interrupted([&](MPI_Comm comm) {
    return MPI_Mprobe(MPI_ANY_SOURCE, 0, comm, &message, MPI_STATUS_IGNORE);
  });
  expect_interrupted([&](MPI_Comm comm) {
    MPI_Irecv(large.data(), bytes, MPI_CHAR, last, 0, comm, &request);
    return await(request);
  });
  expect_interrupted([&](MPI_Comm comm) {
    int code = MPI_SUCCESS;
    while (code == MPI_SUCCESS) code = MPI_Send(large.data(), 3000, MPI_CHAR, 0, 0, comm);
    return code;
  });
}

TEST_F(Revoking, InterruptsCollectivesOnMessagesAndInASegment) {
  constexpr int count = 30000;
  int* lent = nullptr;
  MPI_Alloc_mem(count * sizeof *lent, MPI_INFO_NULL, static_cast<void*>(&lent));
  std::fill_n(lent, count, 1);
  std::vector<int> sums(static_cast<std::size_t>(count) * size);
  for (const int before : {0, 300}) {
    SCOPED_TRACE(before);
    const auto check = [&](const auto& blocked) { expect_interrupted(blocked, before); };
    check([](MPI_Comm comm) { return MPI_Barrier(comm); });
    check([&](MPI_Comm comm) {
      return MPI_Allreduce(lent, sums.data(), count, MPI_INT, MPI_SUM, comm);
    });
    check([&](MPI_Comm comm) {
      return MPI_Allgather(lent, count, MPI_INT, sums.data(), count, MPI_INT, comm);
    });
    check([&](MPI_Comm comm) {
      std::array<MPI_Request, 3> requests{};
      MPI_Ibarrier(comm, &requests[0]);
      MPI_Iallreduce(lent, sums.data(), count, MPI_INT, MPI_SUM, comm, &requests[1]);
      MPI_Barrier_init(comm, MPI_INFO_NULL, &requests[2]);
      MPI_Start(&requests[2]);
      for (MPI_Request& request : requests) EXPECT_EQ(await(request), MPIX_ERR_REVOKED);
      MPI_Start(&requests[2]);
      const int again = await(requests[2]);
      MPI_Request_free(&requests[2]);
      return again;
    });
    check([](MPI_Comm comm) {
      MPI_Comm made = MPI_COMM_NULL;
      return MPI_Comm_dup(comm, &made);
    });
  }
  MPI_Free_mem(lent);
}

// The root lends its buffer, gives up on a late reader, and changes the buffer.
TEST_F(Revoking, GivesNoReaderALoanThatHasChanged) {
  constexpr int count = 20000;
  int* data = nullptr;
  MPI_Alloc_mem(count * sizeof *data, MPI_INFO_NULL, static_cast<void*>(&data));
  std::fill_n(data, count, 1);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world, &comm);
  for (int call = 0; call < 300; ++call) MPI_Barrier(comm);
  for (int call = 0; call < 4; ++call) MPI_Bcast(data, count, MPI_INT, 0, comm);
  MPI_Barrier(world);
  if (rank == 1) std::this_thread::sleep_for(100ms);
  if (rank == 2) {
    std::this_thread::sleep_for(20ms);
    MPIX_Comm_revoke(comm);
  }
  const int code = MPI_Bcast(data, count, MPI_INT, 0, comm);
  if (rank == 0) std::fill_n(data, count, 2);
  if (rank == 1) {
    EXPECT_TRUE(code == MPI_SUCCESS ? std::count(data, data + count, 1) == count
                                    : is_revoked(comm));
  }
  MPI_Barrier(world);
  MPI_Comm_free(&comm);
  MPI_Free_mem(data);
}

TEST_F(Revoking, FailsLaterCallsButNoLocalOneAndNoOtherCommunicator) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_dup(world, &other);
  MPI_Send(&rank, 1, MPI_INT, (rank + 1) % size, 0, world);
  MPI_Barrier(other);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  for (MPI_Comm comm : {world, MPI_COMM_SELF}) {
    MPIX_Comm_revoke(comm);
    int flag = 0;
    EXPECT_EQ(MPI_Barrier(comm), MPIX_ERR_REVOKED);
    EXPECT_EQ(MPI_Send(&rank, 1, MPI_INT, 0, 0, comm), MPIX_ERR_REVOKED);
    EXPECT_EQ(receive_nothing(MPI_PROC_NULL, comm), MPIX_ERR_REVOKED);
    EXPECT_EQ(MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &flag, MPI_STATUS_IGNORE), MPIX_ERR_REVOKED);
    EXPECT_EQ(MPI_Comm_set_name(comm, "revoked"), MPI_SUCCESS);
  }
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(MPIX_ERR_REVOKED, text.data(), &length);
  EXPECT_TRUE(std::string_view{text.data()}.starts_with("MPIX_ERR_REVOKED: ")) << text.data();
  EXPECT_EQ(MPI_Barrier(other), MPI_SUCCESS);
  MPI_Group everyone = MPI_GROUP_NULL;
  MPI_Comm_group(world, &everyone);
  MPI_Comm made = MPI_COMM_NULL;
  EXPECT_EQ(MPI_Comm_create_from_group(everyone, "t", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made),
            MPI_SUCCESS);
  MPI_Group_free(&everyone);
  MPI_Comm_free(&made);
  MPI_Comm_free(&other);
}

TEST_F(Revoking, PassesRanksThatHaveFreedItOrFinalized) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world, &comm);
  if (rank != 1 && rank != size - 1) MPI_Comm_free(&comm);
  MPI_Barrier(world);
  if (rank == size - 1) MPIX_Comm_revoke(comm);
  if (rank == 1) {
    EXPECT_EQ(receive_nothing(MPI_ANY_SOURCE, comm), MPIX_ERR_REVOKED);
  }
  if (rank == 0) receive_nothing(1, world);
  if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
}

TEST_F(Revoking, RefusesBadArguments) {
  int number = 0;
  MPI_Comm made = MPI_COMM_NULL;
  EXPECT_EQ(MPIX_Comm_revoke(MPI_COMM_NULL), MPI_ERR_COMM);
  EXPECT_EQ(MPIX_Comm_is_revoked(world, nullptr), MPI_ERR_ARG);
  EXPECT_EQ(MPIX_Comm_agree(world, nullptr), MPI_ERR_ARG);
  EXPECT_EQ(MPIX_Comm_iagree(world, &number, nullptr), MPI_ERR_ARG);
  EXPECT_EQ(MPIX_Comm_shrink(world, nullptr), MPI_ERR_ARG);
  EXPECT_EQ(MPIX_Comm_ishrink(world, &made, nullptr), MPI_ERR_ARG);
  EXPECT_EQ(MPIX_Comm_get_failed(world, nullptr), MPI_ERR_ARG);
  EXPECT_EQ(MPIX_Comm_ack_failed(world, -1, &number), MPI_ERR_ARG);
  EXPECT_EQ(MPIX_Comm_agree(world, &number), MPI_SUCCESS);
}

using Threads = Ulfm;

TEST_F(Threads, RevokeAgreeAndShrinkAtOnce) {
  std::array<MPI_Comm, 3> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(world, &comm);
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (MPI_Comm& comm : comms) {
    threads.emplace_back([&] {
      for (int round = 0; round < 10; ++round) {
        std::jthread blocked{[&] { EXPECT_EQ(receive_nothing(rank, comm), MPIX_ERR_REVOKED); }};
        if (rank == round % size) MPIX_Comm_revoke(comm);
        blocked.join();
        int flag = ~(1 << rank);
        EXPECT_EQ(MPIX_Comm_agree(comm, &flag), MPI_SUCCESS);
        EXPECT_EQ(flag, -(1 << size));
        MPI_Comm old = comm;
        MPIX_Comm_shrink(old, &comm);
        MPI_Comm_free(&old);
      }
      MPI_Comm_free(&comm);
    });
  }
}

using Dying = Ulfm;

TEST_F(Dying, ARevocationOutlivesItsRank) {
  MPI_Barrier(world);
  if (rank == 0) {
    MPIX_Comm_revoke(world);
    std::this_thread::sleep_for(20ms);
    std::raise(SIGKILL);
  }
  while (!is_revoked(world)) continue;
  MPI_Comm rest = MPI_COMM_NULL;
  EXPECT_EQ(MPIX_Comm_shrink(world, &rest), MPI_SUCCESS);
  EXPECT_EQ(rank_in(rest), rank - 1);
  EXPECT_EQ(MPI_Barrier(rest), MPI_SUCCESS);
  MPI_Comm_free(&rest);
}

TEST_F(Dying, AgreeFailsUntilAllHaveAcknowledged) {
  lose(1, world);
  int flag = ~(1 << rank);
  EXPECT_EQ(MPIX_Comm_agree(world, &flag), MPIX_ERR_PROC_FAILED);
  EXPECT_EQ(flag, -(1 << size) | 2);
  EXPECT_EQ(listed_by(MPIX_Comm_get_failed, world), std::vector{1});
  EXPECT_EQ(listed_by(MPIX_Comm_failure_get_acked, world), std::vector<int>{});
  int count = -1;
  MPIX_Comm_ack_failed(world, rank == 2 ? 0 : size, &count);
  EXPECT_EQ(count, rank == 2 ? 0 : 1);
  EXPECT_EQ(MPIX_Comm_agree(world, &flag), MPI_ERR_PROC_ABORTED);
  MPIX_Comm_failure_ack(world);
  EXPECT_EQ(listed_by(MPIX_Comm_failure_get_acked, world), std::vector{1});
  EXPECT_EQ(MPIX_Comm_agree(world, &flag), MPI_SUCCESS);
}

TEST_F(Dying, AnInterCommunicatorShrinks) {
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(world, rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, world, 1 - rank % 2, 0, &inter);
  lose(0, world);
  if (MPI_Barrier(inter) != MPI_SUCCESS) MPIX_Comm_revoke(inter);
  MPI_Comm rest = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPIX_Comm_ishrink(inter, &rest, &request);
  EXPECT_EQ(await(request), MPI_SUCCESS);
  EXPECT_EQ(listed_by(MPIX_Comm_get_failed, inter), std::vector{0});
  int others = 0;
  const int one = 1;
  EXPECT_EQ(MPI_Allreduce(&one, &others, 1, MPI_INT, MPI_SUM, rest), MPI_SUCCESS);
  EXPECT_EQ(others, rank % 2 == 0 ? size / 2 : (size - 1) / 2);
  int flag = 1 + rank % 2;
  EXPECT_EQ(MPIX_Comm_agree(rest, &flag), MPI_SUCCESS);
  EXPECT_EQ(flag, 2 - rank % 2);
  for (MPI_Comm* comm : {&half, &inter, &rest}) MPI_Comm_free(comm);
}

// No call of fault tolerance comes before the failure.
TEST_F(Dying, WildcardsAreHeldUntilAcknowledged) {
  std::array<int, 3> got{};
  std::array<MPI_Request, 3> requests{};
  MPI_Irecv(&got[0], 1, MPI_INT, MPI_ANY_SOURCE, 0, world, &requests[0]);
  MPI_Recv_init(&got[1], 1, MPI_INT, MPI_ANY_SOURCE, 0, world, &requests[1]);
  MPI_Start(&requests[1]);
  MPI_Irecv(&got[2], 1, MPI_INT, rank, 0, world, &requests[2]);
  lose(1, world);
  EXPECT_EQ(await(requests[1]), MPIX_ERR_PROC_FAILED_PENDING);
  EXPECT_EQ(await(requests[0]), MPIX_ERR_PROC_FAILED_PENDING);
  int flag = 1;
  int index = -1;
  int count = 0;
  std::array<MPI_Status, 3> statuses{};
  EXPECT_EQ(MPI_Test(requests.data(), &flag, statuses.data()), MPIX_ERR_PROC_FAILED_PENDING);
  EXPECT_EQ(MPI_Waitany(2, &requests[1], &index, statuses.data()), MPIX_ERR_PROC_FAILED_PENDING);
  EXPECT_TRUE(flag == 0 && index == 0);
  EXPECT_EQ(MPI_Waitsome(1, requests.data(), &count, &index, statuses.data()), MPI_ERR_IN_STATUS);
  EXPECT_TRUE(count == 1 && statuses[0].MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING);
  EXPECT_EQ(MPI_Testall(3, requests.data(), &flag, statuses.data()), MPI_ERR_IN_STATUS);
  EXPECT_EQ(statuses[2].MPI_ERROR, MPI_ERR_PENDING);
  EXPECT_EQ(MPI_Waitall(2, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
  EXPECT_EQ(statuses[1].MPI_ERROR, MPIX_ERR_PROC_FAILED_PENDING);
  for (int again = 0; again < 2; ++again) {
    EXPECT_EQ(receive_nothing(MPI_ANY_SOURCE, world), MPIX_ERR_PROC_FAILED);
    EXPECT_EQ(MPI_Probe(MPI_ANY_SOURCE, 0, world, statuses.data()), MPIX_ERR_PROC_FAILED);
  }

  // A held receive keeps its place, and still matches.
  const std::array<int, 3> sent{7, 8, 9};
  MPI_Send(sent.data(), 1, MPI_INT, rank, 0, world);
  EXPECT_EQ(await(requests[0]), MPI_SUCCESS);
  MPIX_Comm_ack_failed(world, 1, &count);
  EXPECT_EQ(MPI_Test(&requests[1], &flag, statuses.data()), MPI_SUCCESS);
  EXPECT_EQ(MPI_Iprobe(MPI_ANY_SOURCE, 0, world, &flag, statuses.data()), MPI_SUCCESS);
  for (const int i : {1, 2}) MPI_Send(&sent.at(i), 1, MPI_INT, rank, 0, world);
  EXPECT_EQ(MPI_Waitall(3, requests.data(), statuses.data()), MPI_SUCCESS);
  EXPECT_EQ(got, sent);
  MPI_Request_free(&requests[1]);
}

// The death comes during the wait, whose first and last requests cannot end by themselves.
TEST_F(Dying, WaitallTellsOfAHeldReceiveAtOnce) {
  std::array<MPI_Request, 4> requests{};
  std::array<MPI_Status, 4> statuses{};
  for (int tag = 0; tag < 4; ++tag) {
    MPI_Irecv(nullptr, 0, MPI_INT, tag == 1 ? MPI_ANY_SOURCE : rank, tag, world, &requests.at(tag));
  }
  MPI_Send(nullptr, 0, MPI_INT, rank, 2, world);
  if (rank == 1) std::this_thread::sleep_for(50ms);
  lose(1, world);
  EXPECT_EQ(MPI_Waitall(4, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
  const std::array errors{MPI_ERR_PENDING, MPIX_ERR_PROC_FAILED_PENDING, MPI_SUCCESS,
                          MPI_ERR_PENDING};
  for (int i = 0; i < 4; ++i) {
    EXPECT_EQ(statuses.at(i).MPI_ERROR, errors.at(i)) << i;
    EXPECT_EQ(requests.at(i) == MPI_REQUEST_NULL, i == 2) << i;
  }
  MPIX_Comm_failure_ack(world);
  for (const int tag : {0, 1, 3}) MPI_Send(nullptr, 0, MPI_INT, rank, tag, world);
  EXPECT_EQ(MPI_Waitall(4, requests.data(), statuses.data()), MPI_SUCCESS);
}

// Only the handler's revocation can end the second receive.
TEST_F(Dying, WaitallRunsTheHandlerAtTheFirstFailure) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(revoke_on_error, &handler);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(world, &comm);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  MPI_Sendrecv(nullptr, 0, MPI_INT, rank, 0, nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, comm,
               MPI_STATUS_IGNORE);
  std::array<MPI_Request, 2> requests{};
  MPI_Irecv(nullptr, 0, MPI_INT, 1, 0, comm, requests.data());
  MPI_Irecv(nullptr, 0, MPI_INT, rank, 0, comm, &requests[1]);
  lose(1, world);
  std::array<MPI_Status, 2> statuses{};
  EXPECT_EQ(MPI_Waitall(2, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
  EXPECT_EQ(statuses[1].MPI_ERROR, MPIX_ERR_REVOKED);
  MPI_Comm_free(&comm);
}

/// Starts three children that run the current test too, or else finds the parents.
MPI_Comm meet_other_job(bool is_child) {
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_get_parent(&inter);
  if (!is_child) {
    std::string filter = "--gtest_filter=" + GTEST_FLAG_GET(filter);
    std::array<char*, 2> arguments{filter.data(), nullptr};
    MPI_Comm_spawn(std::filesystem::read_symlink("/proc/self/exe").c_str(), arguments.data(), 3,
                   MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter, MPI_ERRCODES_IGNORE);
  }
  MPI_Comm_set_errhandler(inter, MPI_ERRORS_RETURN);
  return inter;
}

bool has_parents() {
  MPI_Comm parents = MPI_COMM_NULL;
  MPI_Comm_get_parent(&parents);
  return parents != MPI_COMM_NULL;
}

using TwoJobs = Ulfm;

// They said no goodbye to parents that they had never talked to.
TEST_F(TwoJobs, ChildrenThatHaveFinalizedHaveNotFailed) {
  const bool is_child = has_parents();
  MPI_Comm inter = meet_other_job(is_child);
  if (is_child) return;
  std::this_thread::sleep_for(300ms);
  MPIX_Comm_revoke(inter);
  MPI_Barrier(world);
  EXPECT_EQ(listed_by(MPIX_Comm_get_failed, inter), std::vector<int>{});
}

// One parent dies, and one child.
TEST_F(TwoJobs, AgreeAndShrink) {
  const int is_child = has_parents() ? 1 : 0;
  MPI_Comm inter = meet_other_job(is_child != 0);
  MPI_Comm all = MPI_COMM_NULL;
  MPI_Intercomm_merge(inter, is_child, &all);
  MPI_Barrier(all);
  if (rank == is_child) std::raise(SIGKILL);
  const int code = receive_nothing(MPI_ANY_SOURCE, inter);
  EXPECT_TRUE(code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED) << code;
  MPIX_Comm_revoke(inter);
  int flag = ~(1 << rank_in(all));
  EXPECT_EQ(MPIX_Comm_agree(all, &flag), MPIX_ERR_PROC_FAILED);
  EXPECT_EQ(~flag, 0b101110);
  for (MPI_Comm comm : {inter, all}) {
    MPI_Comm rest = MPI_COMM_NULL;
    EXPECT_EQ(MPIX_Comm_shrink(comm, &rest), MPI_SUCCESS);
    const int one = 1;
    int count = 0;
    EXPECT_EQ(MPI_Allreduce(&one, &count, 1, MPI_INT, MPI_SUM, rest), MPI_SUCCESS);
    EXPECT_EQ(count, comm == inter ? 2 : 4);
    MPI_Comm_free(&rest);
    MPI_Comm_free(&comm);
  }
}

using Killed = Ulfm;

// The ranks share out the terms of a sum, step by step. A step that fails is done again by those
// who are left. TW_SEED chooses up to three victims, which a timer kills wherever they are.
TEST_F(Killed, TheSumIsRight) {
  std::mt19937 random(std::atoi(std::getenv("TW_SEED")));
  const auto terms = static_cast<std::int64_t>(random() % 3 == 0 ? 20000 : 100);
  const auto first = static_cast<long>(1 + random() % 30000);
  long lifetime = 0;
  std::vector<bool> victims(size);
  for (auto count = 1 + random() % 3; count > 0; --count) {
    const auto victim = static_cast<int>(random() % size);
    const auto delay = first + static_cast<long>(random() % 3000);
    victims[victim] = true;
    if (victim == rank) lifetime = delay;
  }
  const auto survivors = std::ranges::count(victims, false);
  MPI_Comm comm = MPI_COMM_NULL;
  MPIX_Comm_shrink(world, &comm);
  const itimerval fate{{}, {0, lifetime}};
  setitimer(ITIMER_REAL, &fate, nullptr);

  std::int64_t sum = 0;
  std::int64_t step = 0;
  while (step < 20 || size_of(comm) > survivors) {
    const int own = rank_in(comm);
    const int ranks = size_of(comm);
    std::vector<std::int64_t> part(terms);
    for (std::int64_t i = own; i < terms; i += ranks) part[i] = step * terms + i;
    int code = own == 0 ? MPI_SUCCESS : receive_nothing(own - 1, comm);
    if (code == MPI_SUCCESS) code = MPI_Send(nullptr, 0, MPI_INT, (own + 1) % ranks, 0, comm);
    if (code == MPI_SUCCESS && own == 0) code = receive_nothing(ranks - 1, comm);
    if (code == MPI_SUCCESS) {
      code = MPI_Allreduce(MPI_IN_PLACE, part.data(), static_cast<int>(terms), MPI_INT64_T, MPI_SUM,
                           comm);
    }
    EXPECT_TRUE(code == MPI_SUCCESS || code == MPIX_ERR_REVOKED || code == MPIX_ERR_PROC_FAILED);
    if (code != MPI_SUCCESS) MPIX_Comm_revoke(comm);
    int well = code == MPI_SUCCESS ? 1 : 0;
    if (MPIX_Comm_agree(comm, &well) == MPI_SUCCESS && well == 1) {
      for (const std::int64_t term : part) sum += term;
      ++step;
    } else {
      MPI_Comm old = comm;
      ASSERT_EQ(MPIX_Comm_shrink(old, &comm), MPI_SUCCESS);
      MPI_Comm_free(&old);
    }
  }
  EXPECT_EQ(sum, step * terms * (step * terms - 1) / 2);
  std::printf("sum %lld among %d\n", static_cast<long long>(sum), size_of(comm));
  MPI_Comm_free(&comm);
}

}  // namespace
