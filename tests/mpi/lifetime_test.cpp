// Objects that one thread frees while another's blocking call uses them.
#include <array>
#include <numeric>
#include <thread>
#include <vector>

#include "fixture.hpp"

namespace {

class FreedMeanwhile : public Mpi {
 protected:
  using Ints = std::array<int, 64>;

  FreedMeanwhile() : Mpi(MPI_THREAD_MULTIPLE) {
    MPI_Comm_dup(world, &comm);
    MPI_Type_vector(8, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    if (rank == 1) std::iota(data.begin(), data.end(), 1);
  }

  /// Rank 1 makes its call only once rank 0's objects are freed, and their memory reused.
  template <class Use>
  void use_while_freed(const Use& use) {
    if (rank == 1) {
      MPI_Barrier(world);
      return use(comm, type);
    }
    const std::jthread user{use, comm, type};
    std::this_thread::sleep_for(std::chrono::milliseconds{500});
    MPI_Type_free(&type);
    MPI_Comm_free(&comm);
    MPI_Type_vector(8, 1, 5, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    MPI_Barrier(world);
  }

  void expect_every_other() const {
    for (int i = 0; rank == 0 && i < 64; ++i) EXPECT_EQ(data[i], i < 16 && i % 2 == 0 ? i + 1 : 0);
  }

  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  Ints data{};
};

TEST_F(FreedMeanwhile, Recv) {
  use_while_freed([&](MPI_Comm on, MPI_Datatype as) {
    rank == 0 ? MPI_Recv(data.data(), 1, as, MPI_ANY_SOURCE, 0, on, &status)
              : MPI_Send(data.data(), 1, as, 0, 0, on);
  });
  expect_every_other();
}

TEST_F(FreedMeanwhile, Sendrecv) {
  use_while_freed([&](MPI_Comm on, MPI_Datatype as) {
    MPI_Sendrecv_replace(data.data(), 1, as, peer, 0, peer, 0, on, &status);
  });
  expect_every_other();
}

TEST_F(FreedMeanwhile, Bcast) {
  use_while_freed([&](MPI_Comm on, MPI_Datatype as) { MPI_Bcast(data.data(), 1, as, 1, on); });
  expect_every_other();
}

TEST_F(FreedMeanwhile, AllreduceAndItsOperation) {
  MPI_User_function* add = [](void* in, void* inout, int*, MPI_Datatype*) {
    for (int i = 0; i < 16; i += 2) static_cast<int*>(inout)[i] += static_cast<int*>(in)[i];
  };
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(add, 1, &op);
  use_while_freed([&, used = op](MPI_Comm on, MPI_Datatype as) {
    const std::jthread freer{[&] {
      std::this_thread::sleep_for(std::chrono::milliseconds{250});
      MPI_Op_free(&op);
    }};
    MPI_Allreduce(MPI_IN_PLACE, data.data(), 1, as, used, on);
  });
  expect_every_other();
}

TEST_F(FreedMeanwhile, AFailedReceiveStillFindsItsHandler) {
  use_while_freed([&](MPI_Comm on, MPI_Datatype) {
    if (rank == 1) return (void)MPI_Send(data.data(), 2, MPI_INT, 0, 0, on);
    expect_error(MPI_Recv(data.data(), 1, MPI_INT, 1, 0, on, &status), MPI_ERR_TRUNCATE, "8 bytes");
  });
}

TEST_F(FreedMeanwhile, Split) {
  use_while_freed([&](MPI_Comm on, MPI_Datatype) {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(on, 0, -rank, &part);
    MPI_Comm_rank(part, &number);
    EXPECT_EQ(number, peer);
  });
}

}  // namespace
