// Large strided messages in memory that the peer maps.
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "fixture.hpp"

namespace {

/// A committed type of 24,000 ints, and where each is.
struct Shape {
  static constexpr int ints = 24000;
  static constexpr int room = 8 * ints;

  template <class Place>
  Shape(MPI_Datatype its_type, const Place& place_of) : type(its_type) {
    MPI_Type_commit(&type);
    for (int i = 0; i < ints; ++i) places.push_back(place_of(i));
  }

  static Shape vector(int length, int stride) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_vector(ints / length, length, stride, MPI_INT, &type);
    return {type, [&](int i) { return i / length * stride + i % length; }};
  }

  static Shape box(int planes, int length) {
    const int rows = ints / planes / length;
    const int whole[] = {planes + 1, rows + 2, length + 3};
    const int part[] = {planes, rows, length};
    const int start[] = {1, 1, 2};
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_INT, &type);
    return {type, [&](int i) {
              const int row = (1 + i / length / rows) * whole[1] + 1 + i / length % rows;
              return row * whole[2] + 2 + i % length;
            }};
  }

  static Shape irregular() {
    const auto place_of = [](int i) { return 4 * i + i * i % 3; };
    std::vector<int> places(ints);
    for (int i = 0; i < ints; ++i) places[i] = place_of(i);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_indexed_block(ints, 1, places.data(), MPI_INT, &type);
    return {type, place_of};
  }

  MPI_Datatype type;
  std::vector<int> places;
};

class MappedRows : public Mpi {
 protected:
  MappedRows() {
    for (int** block : {&out, &in}) MPI_Alloc_mem(Shape::room * sizeof(int), MPI_INFO_NULL, block);
    for (int i = 0; i < Shape::room; ++i) out[i] = 2 * i + rank;
  }
  ~MappedRows() override {
    for (int* block : {out, in}) MPI_Free_mem(block);
    for (Shape& shape : shapes) MPI_Type_free(&shape.type);
  }

  void clear() { std::fill_n(in, Shape::room, -1); }
  [[nodiscard]] bool arrived(const Shape& from, const Shape& to, int ints = Shape::ints) const {
    std::vector<int> expected(Shape::room, -1);
    for (int i = 0; i < ints; ++i) expected[to.places[i]] = 2 * from.places[i] + peer;
    return std::equal(expected.begin(), expected.end(), in);
  }

  /// All but the last are regular.
  std::vector<Shape> shapes{Shape::vector(1, 1), Shape::vector(6, 16), Shape::vector(200, 256),
                            Shape::box(10, 2),   Shape::box(100, 40),  Shape::irregular()};
  int* out = nullptr;
  int* in = nullptr;
};

TEST_F(MappedRows, GoFromAnyShapeToAnyOther) {
  for (const Shape& from : shapes) {
    for (const Shape& to : shapes) {
      clear();
      MPI_Sendrecv(out, 1, from.type, peer, 0, in, 1, to.type, peer, 0, world, &status);
      EXPECT_TRUE(arrived(from, to)) << &from - shapes.data() << " to " << &to - shapes.data();
    }
  }
}

TEST_F(MappedRows, AreCutToTheRoomEvenIfUnexpected) {
  for (const int ints : {0, 1, 10, 11, 20001}) {
    clear();
    MPI_Isend(out, 1, shapes[4].type, peer, 0, world, &request);
    MPI_Probe(peer, 0, world, &status);
    EXPECT_EQ(MPI_Recv(in, ints, MPI_INT, peer, 0, world, &status), MPI_ERR_TRUNCATE);
    EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
    EXPECT_TRUE(arrived(shapes[4], shapes[0], ints)) << ints;
  }
}

TEST_F(MappedRows, ArriveWhileBothWaysAreTried) {
  shapes.push_back(Shape::vector(8, 16));
  const Shape& shape = shapes.back();
  for (int round = 0; round < 45; ++round) {
    clear();
    MPI_Sendrecv(out, 1, shape.type, peer, 0, in, 1, shape.type, peer, 0, world, &status);
    EXPECT_TRUE(arrived(shape, shape)) << round;
  }
}

/// A packed message would need its sender's calls.
TEST_F(MappedRows, ArriveWhileTheirSenderComputes) {
  for (const Shape* from : {&shapes[0], &shapes[2], &shapes[4]}) {
    clear();
    char path[] = "/tmp/tagwire-rows-XXXXXX";
    if (rank == 0) close(mkstemp(path));
    MPI_Bcast(path, sizeof path, MPI_CHAR, 0, world);
    MPI_Barrier(world);
    if (rank == 0) {
      MPI_Isend(out, 1, from->type, peer, 0, world, &request);
      for (int naps = 0; naps < 30000 && access(path, F_OK) == 0; ++naps) usleep(1000);
      ASSERT_NE(unlink(path), 0) << "the receive waited for its sender";
      MPI_Wait(&request, &status);
    } else {
      MPI_Recv(in, 1, shapes[1].type, peer, 0, world, &status);
      unlink(path);
      EXPECT_TRUE(arrived(*from, shapes[1]));
    }
  }
}

}  // namespace
