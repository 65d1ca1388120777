// The collectives, one call after another. A size is the bytes from one rank to one other.
#include <mpi.h>

#include <bit>

#include "benchmark.hpp"
#include "mailbox.hpp"

namespace bench {
namespace {

class Collective : public Kernel {
 public:
  explicit Collective(const Setup& setup)
      : setup_(setup),
        outgoing_(setup.size, setup.ranks, true, setup.offsets.send, setup.memory),
        incoming_(setup.size, setup.ranks, true, setup.offsets.receive, setup.memory) {}

  [[nodiscard]] std::int64_t damaged() const final { return damaged_; }

 protected:
  /// Writes this step's message into a slot.
  void produce(int slot) {
    if (setup_.touches()) outgoing_.write(slot, seed_of(steps_, setup_.rank, slot));
  }
  void consume(const Mailbox& box, int slot, int sender, int its_slot) {
    if (setup_.touches() && !box.holds(slot, seed_of(steps_, sender, its_slot))) ++damaged_;
  }

  Setup setup_;
  Mailbox outgoing_;
  Mailbox incoming_;
  std::uint64_t steps_ = 0;
  std::int64_t damaged_ = 0;
};

struct Barrier final : Collective {
  using Collective::Collective;
  void step() override { MPI_Barrier(MPI_COMM_WORLD); }
};

/// The root moves on at each step, so that calls cannot run ahead of one another.
struct Bcast final : Collective {
  using Collective::Collective;
  void step() override {
    const int root = static_cast<int>(++steps_ % setup_.ranks);
    const Mailbox& box = root == setup_.rank ? outgoing_ : incoming_;
    if (root == setup_.rank) produce(0);
    MPI_Bcast(box.slot(0), setup_.size, MPI_BYTE, root, MPI_COMM_WORLD);
    if (root != setup_.rank || setup_.validate) consume(box, 0, root, 0);
  }
};

struct Allgather final : Collective {
  using Collective::Collective;
  void step() override {
    ++steps_;
    produce(0);
    MPI_Allgather(outgoing_.slot(0), setup_.size, MPI_BYTE, incoming_.slot(0), setup_.size,
                  MPI_BYTE, MPI_COMM_WORLD);
    for (int rank = 0; rank < setup_.ranks; ++rank) consume(incoming_, rank, rank, 0);
  }
};

struct Alltoall final : Collective {
  using Collective::Collective;
  void step() override {
    ++steps_;
    for (int rank = 0; rank < setup_.ranks; ++rank) produce(rank);
    MPI_Alltoall(outgoing_.slot(0), setup_.size, MPI_BYTE, incoming_.slot(0), setup_.size, MPI_BYTE,
                 MPI_COMM_WORLD);
    for (int rank = 0; rank < setup_.ranks; ++rank) consume(incoming_, rank, rank, setup_.rank);
  }
};

/// An all-to-all that the program makes of messages.
struct AllPairs final : Collective {
  using Collective::Collective;
  void step() override {
    ++steps_;
    const int ranks = setup_.ranks;
    for (int distance = 0; distance < ranks; ++distance) {
      const int from = (setup_.rank + ranks - distance) % ranks;
      MPI_Irecv(incoming_.slot(from), setup_.size, MPI_BYTE, from, 0, MPI_COMM_WORLD,
                &requests[from]);
    }
    for (int distance = 0; distance < ranks; ++distance) {
      const int to = (setup_.rank + distance) % ranks;
      produce(to);
      MPI_Isend(outgoing_.slot(to), setup_.size, MPI_BYTE, to, 0, MPI_COMM_WORLD,
                &requests[ranks + to]);
    }
    MPI_Waitall(2 * ranks, requests.data(), MPI_STATUSES_IGNORE);
    for (int rank = 0; rank < ranks; ++rank) consume(incoming_, rank, rank, setup_.rank);
  }

  std::vector<MPI_Request> requests =
      std::vector<MPI_Request>(2 * static_cast<std::size_t>(setup_.ranks));
};

/// Sums as many doubles as fit in the size.
struct Allreduce final : Collective {
  using Collective::Collective;
  void step() override {
    auto* mine = reinterpret_cast<double*>(outgoing_.on_host(0));
    auto* sums = reinterpret_cast<double*>(incoming_.on_host(0));
    const int count = setup_.size / 8;
    const int touched = setup_.touches() ? count : 0;
    const auto first = static_cast<double>(++steps_ * (setup_.rank + 1));
    for (int i = 0; i < touched; ++i) mine[i] = first + i;
    if (touched > 0) outgoing_.upload(0);
    MPI_Allreduce(outgoing_.slot(0), incoming_.slot(0), count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    if (touched > 0) incoming_.download(0);
    const double ranks = setup_.ranks;
    const double first_sum = static_cast<double>(steps_) * ranks * (ranks + 1) / 2;
    std::uint64_t difference = 0;
    for (int i = 0; i < touched; ++i) {
      difference |= std::bit_cast<std::uint64_t>(sums[i]) ^
                    std::bit_cast<std::uint64_t>(first_sum + ranks * i);
    }
    if (difference != 0) ++damaged_;
  }
};

}  // namespace

std::vector<Benchmark> collective_benchmarks() {
  const auto row = [](auto name, auto title, Axis axis, auto* kernel, int alignment = 1) {
    return Benchmark{
        name,   title,    axis, Ranks::several, some, few, {{"us", "Call (us)", step_time}},
        kernel, alignment};
  };
  std::vector<Benchmark> all{
      row("barrier", "Barrier", Axis::none, prepare<Barrier>),
      row("bcast", "Broadcast", Axis::bytes, prepare<Bcast>),
      row("allgather", "Allgather", Axis::bytes, prepare<Allgather>),
      row("alltoall", "All-to-All", Axis::bytes, prepare<Alltoall>),
      row("allreduce", "Allreduce", Axis::bytes, prepare<Allreduce>, alignof(double)),
  };
  for (Benchmark first :
       {row("first-alltoall", "First All-to-All", Axis::bytes, prepare<Alltoall>),
        row("first-pairs", "First Messages of All Pairs", Axis::bytes, prepare<AllPairs>)}) {
    first.once = true;
    all.push_back(first);
  }
  return allowing_device(all, {"barrier"});
}

}  // namespace bench
