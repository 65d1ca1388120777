// GPU buffers in MPI's calls. Most cases run twice, and a GPU's memory must end as the host's does,
// gaps included. Every case runs on three ranks, and the first failure ends the job.
#include <gtest/gtest.h>
#include <mpi.h>

#include <array>
#include <cstring>
#include <functional>
#include <memory>
#include <string>

#include "../gpu_buffer.hpp"

namespace {

using namespace tagwire::test;
using Numbers = std::vector<int>;

constexpr int ranks = 3;
int rank = 0;
MPI_Comm comm = MPI_COMM_NULL;  // A ring.

class Memory {
 public:
  Memory(int count, int seed, bool on_gpu) : host_(count) {
    int* numbers = host_.data();
    for (int i = 0; i < count; ++i) numbers[i] = (i + 7919 * seed) % 10007;
    if (!on_gpu) return;
    gpu_ = std::make_unique<GpuBuffer>(count * sizeof(int));
    gpu_->upload(numbers, gpu_->size());
  }

  int* data() { return gpu_ ? reinterpret_cast<int*>(gpu_->data()) : host_.data(); }
  [[nodiscard]] Numbers contents() const { return gpu_ ? gpu_->contents<int>() : host_; }

 private:
  Numbers host_;
  std::unique_ptr<GpuBuffer> gpu_;
};

void expect(bool holds, const std::string& what, int line = __builtin_LINE()) {
  if (holds) return;
  std::fprintf(stderr, "rank %d, line %d: %s\n", rank, line, what.c_str());
  std::_Exit(1);
}

void expect_failure(int code, const char* words = "CUDA_ERROR_LAUNCH_FAILED",
                    int line = __builtin_LINE()) {
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  expect(code == MPI_ERR_OTHER && std::strstr(text.data(), words) != nullptr, text.data(), line);
}

void ok(int code, int line = __builtin_LINE()) {
  expect(code == MPI_SUCCESS, "error " + std::to_string(code), line);
}

void fail_next_copy() { model_fail()("copy", 0, 1, tagwire::cuda::launch_failed); }

using Operation = std::function<void(int* in, int* out)>;

/// In each of `placings`, bit 0 puts `in` on the GPU, and bit 1 `out`.
void compare(const std::string& name, int count, const Operation& operation,
             std::initializer_list<int> placings = {1, 2, 3}) {
  const auto run = [&](int placing) {
    Memory in{count, rank, (placing & 1) != 0};
    Memory out{count, rank + ranks, (placing & 2) != 0};
    operation(in.data(), out.data());
    return std::pair{in.contents(), out.contents()};
  };
  const auto wanted = run(0);
  for (const int placing : placings)
    expect(run(placing) == wanted, name + " differs in placing " + std::to_string(placing));
}

MPI_Datatype committed(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return type;
}

MPI_Datatype vector_of(int count, int length, int stride, MPI_Datatype old = MPI_INT) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector(count, length, stride, old, &type);
  return committed(type);
}

/// Four numbers and a gap of one.
MPI_Datatype padded() {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(vector_of(1, 4, 4), 0, 5 * sizeof(int), &type);
  return committed(type);
}

struct Shape {
  const char* name;
  MPI_Datatype type;
  int count;
  int span;       ///< In numbers.
  int start = 0;  ///< Of the first element.
};

std::vector<Shape> shapes() {
  MPI_Datatype subarray = MPI_DATATYPE_NULL;
  MPI_Type_create_subarray(3, Numbers{9, 30, 40}.data(), Numbers{5, 20, 30}.data(),
                           Numbers{2, 3, 4}.data(), MPI_ORDER_C, MPI_INT, &subarray);
  MPI_Datatype record = MPI_DATATYPE_NULL;
  MPI_Type_create_struct(3, Numbers{1, 3, 1}.data(), std::array<MPI_Aint, 3>{4, 16, 48}.data(),
                         std::array{MPI_INT, MPI_DOUBLE, vector_of(3, 1, 2)}.data(), &record);
  return {{"numbers", MPI_INT, 1000, 1001},
          {"pairs", MPI_DOUBLE_INT, 50, 200},
          {"a vector of over a megabyte", vector_of(700, 400, 401), 1, 700 * 401},
          {"a subarray", committed(subarray), 2, 2 * 9 * 30 * 40},
          {"a negative stride", vector_of(20, 3, -5), 1, 100, 95},
          {"structs", committed(record), 30, 600}};
}

TEST(Calls, PackAndUnpack) {
  for (const Shape& it : shapes()) {
    const int room = 4 * it.span + 8;
    const int placing = 1 + rank;
    const auto check = [&](const char* call, const std::function<int(int*, int*)>& copy) {
      compare(std::string{call} + " of " + it.name, it.span + 2,
              [&](int* in, int* out) { ok(copy(in + it.start, out)); }, {placing});
    };
    check("MPI_Pack", [&](int* data, int* packed) {
      int position = 3;
      return MPI_Pack(data, it.count, it.type, packed, room, &position, comm);
    });
    check("MPI_Unpack", [&](int* data, int* packed) {
      int position = 3;
      return MPI_Unpack(packed, room, &position, data, it.count, it.type, comm);
    });
    if (it.span > 100000) continue;
    check("MPI_Pack_external", [&](int* data, int* packed) {
      MPI_Aint position = 3;
      return MPI_Pack_external("external32", data, it.count, it.type, packed, room, &position);
    });
    check("MPI_Unpack_external", [&](int* data, int* packed) {
      MPI_Aint position = 3;
      return MPI_Unpack_external("external32", packed, room, &position, data, it.count, it.type);
    });
  }
}

TEST(Calls, Messages) {
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;
  for (const Shape& it : shapes()) {
    const auto check = [&](const char* call, const Operation& pass) {
      compare(std::string{call} + " of " + it.name, it.span,
              [&](int* in, int* out) { pass(in + it.start, out + it.start); }, {1 + rank});
    };
    check("MPI_Bsend", [&](int* in, int* out) {
      ok(MPI_Bsend(in, it.count, it.type, next, 0, comm));
      ok(MPI_Recv(out, it.count, it.type, previous, 0, comm, MPI_STATUS_IGNORE));
    });
    check("MPI_Sendrecv_replace", [&](int* in, int* /*out*/) {
      ok(MPI_Sendrecv_replace(in, it.count, it.type, next, 0, previous, 0, comm,
                              MPI_STATUS_IGNORE));
    });
    check("a partitioned message", [&](int* in, int* out) {
      std::array<MPI_Request, 2> both{};
      ok(MPI_Psend_init(in, it.count, 1, it.type, next, 0, comm, MPI_INFO_NULL, both.data()));
      ok(MPI_Precv_init(out, 1, it.count, it.type, previous, 0, comm, MPI_INFO_NULL, &both[1]));
      ok(MPI_Startall(2, both.data()));
      ok(MPI_Pready_range(0, it.count - 1, both[0]));
      ok(MPI_Waitall(2, both.data(), MPI_STATUSES_IGNORE));
      for (MPI_Request& request : both) ok(MPI_Request_free(&request));
    });
  }
}

/// On padded(). It does not commute, and faults on a GPU's memory.
void subtract(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < 5 * *count; ++i) {
    if (i % 5 < 4) static_cast<int*>(inout)[i] -= 2 * static_cast<int*>(in)[i];
  }
}

MPI_Op subtraction() {
  MPI_Op op = MPI_OP_NULL;
  MPI_Op_create(subtract, 0, &op);
  return op;
}

enum class Form : std::uint8_t { blocking, nonblocking, persistent };

/// A persistent request runs twice, and `between` changes its input meanwhile.
void complete(Form form, MPI_Request& request, const std::function<void()>& between) {
  if (form == Form::nonblocking) ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
  if (form != Form::persistent) return;
  for (int run = 0; run < 2; ++run) {
    if (run > 0) between();
    ok(MPI_Start(&request));
    ok(MPI_Wait(&request, MPI_STATUS_IGNORE));
  }
  ok(MPI_Request_free(&request));
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists.
#define COLLECTIVE(Name, Iname, ...)                                                             \
  check(#Name "(" #__VA_ARGS__ ")", [&]([[maybe_unused]] int* in, int* out, MPI_Request* made) { \
    if (form == Form::blocking) return MPI_##Name(__VA_ARGS__, comm);                            \
    if (form == Form::nonblocking) return MPI_##Iname(__VA_ARGS__, comm, made);                  \
    return MPI_##Name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, made);                            \
  })
// NOLINTEND(bugprone-macro-parentheses)

using Collective = std::function<int(int* in, int* out, MPI_Request* request)>;

/// Parts have `n` elements of `type`, which has the extent of `width` numbers.
void for_each_collective(Form form, int n, MPI_Datatype type, int width, MPI_Op op,
                         const std::function<void(const char*, const Collective&)>& check) {
  const std::array counts{n, n - 1, n};
  const std::array places{n + 1, 2 * n + 1, 0};
  const std::array equal{n, n, n};
  const std::array bytes{places[0] * width * 4, places[1] * width * 4, 0};
  const std::array<MPI_Aint, 2> addresses{bytes[0], 0};
  const std::array types{type, type, type};
  const int own = counts.at(rank);
  const auto at_root = [](int* buffer) { return rank == 1 ? MPI_IN_PLACE : buffer; };

  COLLECTIVE(Bcast, Ibcast, out, n, type, 1);
  COLLECTIVE(Gather, Igather, in, n, type, out, n, type, 1);
  COLLECTIVE(Gather, Igather, at_root(in), n, type, out, n, type, 1);
  COLLECTIVE(Gatherv, Igatherv, in, own, type, out, counts.data(), places.data(), type, 1);
  COLLECTIVE(Scatter, Iscatter, in, n, type, out, n, type, 1);
  COLLECTIVE(Scatter, Iscatter, in, n, type, at_root(out), n, type, 1);
  COLLECTIVE(Scatterv, Iscatterv, in, counts.data(), places.data(), type, out, own, type, 1);
  COLLECTIVE(Allgather, Iallgather, in, n, type, out, n, type);
  COLLECTIVE(Allgatherv, Iallgatherv, in, own, type, out, counts.data(), places.data(), type);
  COLLECTIVE(Allgatherv, Iallgatherv, MPI_IN_PLACE, 0, type, out, counts.data(), places.data(),
             type);
  COLLECTIVE(Alltoall, Ialltoall, in, n, type, out, n, type);
  COLLECTIVE(Alltoall, Ialltoall, MPI_IN_PLACE, n, type, out, n, type);
  COLLECTIVE(Alltoallv, Ialltoallv, MPI_IN_PLACE, nullptr, nullptr, type, out, equal.data(),
             places.data(), type);
  COLLECTIVE(Alltoallw, Ialltoallw, in, equal.data(), bytes.data(), types.data(), out, equal.data(),
             bytes.data(), types.data());
  COLLECTIVE(Reduce, Ireduce, in, out, n, type, op, 1);
  COLLECTIVE(Reduce, Ireduce, at_root(out), out, n, type, op, 1);
  COLLECTIVE(Allreduce, Iallreduce, in, out, n, type, op);
  COLLECTIVE(Allreduce, Iallreduce, MPI_IN_PLACE, out, n, type, op);
  COLLECTIVE(Scan, Iscan, in, out, n, type, op);
  COLLECTIVE(Exscan, Iexscan, in, out, n, type, op);
  COLLECTIVE(Exscan, Iexscan, MPI_IN_PLACE, out, n, type, op);
  COLLECTIVE(Reduce_scatter, Ireduce_scatter, in, out, counts.data(), type, op);
  COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, MPI_IN_PLACE, out, n, type, op);
  COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, in, n, type, out, n, type);
  COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, in, equal.data(), addresses.data(),
             types.data(), out, equal.data(), addresses.data(), types.data());
}

void compare_collectives(Form form, int n, MPI_Datatype type, int width, MPI_Op op) {
  static int turn = 0;
  for_each_collective(form, n, type, width, op, [&](const char* name, const Collective& call) {
    const auto run = [&](int* in, int* out) {
      MPI_Request request = MPI_REQUEST_NULL;
      ok(call(in, out, &request));
      complete(form, request, [&] { ok(MPI_Reduce_local(out, in, n, type, op)); });
    };
    compare(name, (ranks * n + 1) * width, run, {3, (++turn + rank) % 3});
  });
}

TEST(Calls, Collectives) {
  for (const Form form : {Form::blocking, Form::nonblocking, Form::persistent}) {
    compare_collectives(form, form == Form::blocking ? 12000 : 5, MPI_INT, 1, MPI_SUM);
    compare_collectives(form, form == Form::nonblocking ? 2500 : 3, padded(), 5, subtraction());
  }
}

// The first two ranks are one group, and the first is the root.
TEST(Calls, CollectivesBetweenGroups) {
  MPI_Comm group = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  ok(MPI_Comm_split(MPI_COMM_WORLD, rank / 2, 0, &group));
  ok(MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, rank < 2 ? 2 : 0, 0, &both));
  const int root = std::array<int, ranks>{MPI_ROOT, MPI_PROC_NULL, 0}.at(rank);
  compare("between groups", 80, [&](int* in, int* out) {
    ok(MPI_Bcast(out, 4, MPI_INT, root, both));
    ok(MPI_Gather(in, 4, MPI_INT, out + 10, 4, MPI_INT, root, both));
    ok(MPI_Scatter(in, 4, MPI_INT, out + 20, 4, MPI_INT, root, both));
    ok(MPI_Allgather(in, 4, MPI_INT, out + 30, 4, MPI_INT, both));
    ok(MPI_Alltoall(in, 4, MPI_INT, out + 40, 4, MPI_INT, both));
    ok(MPI_Reduce(in, out + 50, 4, MPI_INT, MPI_SUM, root, both));
    ok(MPI_Allreduce(in, out + 60, 4, MPI_INT, MPI_SUM, both));
    ok(MPI_Reduce_scatter_block(in, out + 70, rank < 2 ? 2 : 4, MPI_INT, MPI_SUM, both));
  });
}

MPI_File open_lane(const char* datarep) {
  MPI_File file = MPI_FILE_NULL;
  ok(MPI_File_open(comm, "file", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                   MPI_INFO_NULL, &file));
  MPI_Datatype lane = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(vector_of(1, 2, 2), 0, sizeof(int) * 2 * ranks, &lane);
  ok(MPI_File_set_view(file, MPI_Offset{8} * rank, MPI_INT, committed(lane), datarep,
                       MPI_INFO_NULL));
  return file;
}

// The read passes the end of the file, in the middle of an element.
TEST(Calls, Files) {
  MPI_Datatype type = padded();
  for (const char* datarep : {"native", "external32"}) {
    for (const bool together : {false, true}) {
      compare(datarep, 505, [&](int* in, int* out) {
        MPI_File file = open_lane(datarep);
        MPI_Status status;
        ok((together ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, in, 100, type, &status));
        ok(MPI_Barrier(comm));
        ok((together ? MPI_File_read_at_all : MPI_File_read_at)(file, 2, out, 101, type, &status));
        int numbers = 0;
        MPI_Get_elements(&status, type, &numbers);
        expect(numbers == 398, "the count of a short read");
        ok(MPI_File_close(&file));
      });
    }
  }
}

TEST(Model, StridedTypesTakeOneCopyForEachPlane) {
  const std::vector<Shape> all = shapes();
  const Shape& subarray = all.at(3);
  Memory data{subarray.span, 0, true};
  Numbers packed(subarray.span);
  ModelRecord record{};
  model_record()(&record);
  int position = 0;
  ok(MPI_Pack(data.data(), 1, subarray.type, packed.data(), 4 * subarray.span, &position, comm));
  model_record()(&record);
  EXPECT_EQ(record.to_host.copies_2d, 5);
  EXPECT_EQ(record.to_host.bytes, position);
}

TEST(Model, AFailedPackLeavesThePosition) {
  Memory data{10, 0, true};
  Numbers packed(10);
  int position = 4;
  fail_next_copy();
  expect_failure(MPI_Pack(data.data(), 9, MPI_INT, packed.data(), 40, &position, comm));
  expect(position == 4, "the position");
  fail_next_copy();
  expect_failure(MPI_Reduce_local(data.data(), packed.data(), 10, MPI_INT, MPI_SUM));
}

// The loop passes the setting up of the shared segment.
TEST(Model, AFailedCopyEndsACollectiveOnEveryRank) {
  for (int round = 0; round < 30; ++round) {
    const int count = round % 2 == 0 ? 3 : 20000;
    Memory data{count, 0, true};
    const Numbers before = data.contents();
    const auto sum = [&] {
      return MPI_Allreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    };
    if (round % 5 < 2) {
      if (rank == round % ranks) fail_next_copy();
      expect_failure(sum(), rank == round % ranks ? "CUDA_ERROR_LAUNCH_FAILED" : "GPU");
      expect(data.contents() == before, "a failed collective has changed its buffer");
    }
    ok(sum());
    expect(data.contents()[2] == ranks * before[2], "the sum");
  }
}

// Each rank in turn fails its first copy, and then its second.
TEST(Model, NoCollectiveHidesAFailedCopy) {
  for (const int n : {4, 9000}) {
    const auto check = [&](const char* name, const Collective& call) {
      const auto run = [&](int culprit, int skip) {
        Memory in{ranks * n + 1, rank, culprit >= 0};
        Memory out{ranks * n + 1, rank + ranks, culprit >= 0};
        if (rank == culprit) model_fail()("copy", skip, 1, tagwire::cuda::launch_failed);
        const int code = call(in.data(), out.data(), nullptr);
        model_fail()("copy", 0, 0, 0);
        return std::pair{code, out.contents()};
      };
      const auto wanted = run(-1, 0);
      ok(wanted.first);
      int failures = 0;
      for (int trial = 0; trial < 2 * ranks; ++trial) {
        const auto found = run(trial % ranks, trial / ranks);
        found.first == MPI_SUCCESS ? expect(found == wanted, name)
                                   : expect_failure(found.first, "GPU");
        failures += found.first != MPI_SUCCESS ? 1 : 0;
      }
      ok(MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, comm));
      // A failed copy between two GPUs is tried again through the host.
      expect(failures > 0 || n > 4, name);
    };
    for_each_collective(Form::blocking, n, MPI_INT, 1, MPI_SUM, check);
  }
}

// The last rank's message is too long to leave unless the first receives it.
TEST(Model, AFailedSendEndsItsReceive) {
  constexpr int large = 1 << 18;
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;
  Memory data{large, 0, rank == 0};
  Numbers room(large);
  MPI_Status* ignored = MPI_STATUS_IGNORE;
  const auto check = [](const std::function<int()>& pass) {
    if (rank == 0) fail_next_copy();
    rank == 2 ? ok(pass()) : expect_failure(pass());
    ok(pass());
  };
  check([&] {
    const int sent = MPI_Bsend(data.data(), 5, MPI_INT, next, 0, comm);
    return std::max(sent, MPI_Recv(room.data(), 5, MPI_INT, previous, 0, comm, ignored));
  });
  check([&] {
    return MPI_Sendrecv(data.data(), rank == 0 ? 5 : large, MPI_INT, next, 0, room.data(), large,
                        MPI_INT, previous, 0, comm, ignored);
  });
  check([&] {
    return MPI_Sendrecv_replace(data.data(), large, MPI_INT, next, 0, previous, 0, comm, ignored);
  });
  check([&] {
    MPI_Request request = MPI_REQUEST_NULL;
    ok(MPI_Isendrecv_replace(data.data(), large, MPI_INT, next, 0, previous, 0, comm, &request));
    return MPI_Wait(&request, ignored);
  });
  ok(MPI_Buffer_flush());
}

TEST(Model, AFailedCopyFailsOnlyItsOwnPartOfAFile) {
  MPI_File file = open_lane("native");
  Memory data{100, 1, true};
  Memory found{100, 2, true};
  MPI_Status status;
  if (rank == 1) fail_next_copy();
  const int code = MPI_File_write_all(file, data.data(), 100, MPI_INT, &status);
  rank == 1 ? expect_failure(code) : ok(code);
  MPI_Offset position = -1;
  ok(MPI_File_get_position(file, &position));
  expect(position == (rank == 1 ? 0 : 100), "the pointer");
  ok(MPI_File_read_at_all(file, 0, found.data(), 100, MPI_INT, &status));
  expect(found.contents() == (rank == 1 ? Numbers(100) : data.contents()), "the file's data");
  fail_next_copy();
  expect_failure(MPI_File_read_at(file, 0, found.data(), 100, MPI_INT, &status));
  ok(MPI_File_close(&file));
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const int periodic = 1;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &comm);
  MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  return status;
}
