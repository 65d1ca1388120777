// The point-to-point patterns. The first four follow the methods of the OSU micro-benchmarks.
#include <mpi.h>

#include "benchmark.hpp"
#include "mailbox.hpp"

namespace bench {
namespace {

constexpr int signal_tag = 0;
constexpr int data_tag = 1;

void send_signal(int peer) { MPI_Send(nullptr, 0, MPI_BYTE, peer, signal_tag, MPI_COMM_WORLD); }

void await_signal(int peer) {
  MPI_Recv(nullptr, 0, MPI_BYTE, peer, signal_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/// A kernel that moves up to `slots` messages each way in a step. With `touch_data` every message
/// is written before it is sent and read after it has arrived.
class Exchange : public Kernel {
 public:
  void step() final {
    communicate();
    ++steps_;
  }

  [[nodiscard]] std::int64_t damaged() const final { return damaged_; }

 protected:
  Exchange(const Setup& setup, int length, int slots, bool touch_data, bool distinct)
      : rank_(setup.rank),
        ranks_(setup.ranks),
        length_(length),
        slots_(slots),
        touch_data_(touch_data),
        outgoing_(length, slots, distinct, setup.offsets.send, setup.memory),
        incoming_(length, slots, distinct, setup.offsets.receive, setup.memory),
        requests_(2 * static_cast<std::size_t>(slots)) {}

  virtual void communicate() = 0;

  /// The lower half of the ranks leads, each with a partner in the upper half.
  [[nodiscard]] bool leads() const { return rank_ < ranks_ / 2; }
  [[nodiscard]] int partner() const { return leads() ? rank_ + ranks_ / 2 : rank_ - ranks_ / 2; }
  [[nodiscard]] int slots() const { return slots_; }

  void send(int peer, int slot, int tag = data_tag) {
    MPI_Send(produce(slot), length_, MPI_BYTE, peer, tag, MPI_COMM_WORLD);
  }

  void receive(int peer, int slot, int tag = data_tag) {
    MPI_Recv(incoming_.slot(slot), length_, MPI_BYTE, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  void start_send(int peer, int slot, int tag = data_tag) {
    MPI_Isend(produce(slot), length_, MPI_BYTE, peer, tag, MPI_COMM_WORLD, &requests_[active_++]);
  }

  void start_receive(int peer, int slot, int tag = data_tag) {
    MPI_Irecv(incoming_.slot(slot), length_, MPI_BYTE, peer, tag, MPI_COMM_WORLD,
              &requests_[active_++]);
  }

  void wait_all() {
    MPI_Waitall(active_, requests_.data(), MPI_STATUSES_IGNORE);
    active_ = 0;
  }

  /// Reads the message in `slot`, which `peer` sent from `its_slot`.
  void consume(int slot, int peer, int its_slot) {
    if (touch_data_ && !incoming_.holds(slot, seed_of(steps_, peer, its_slot))) ++damaged_;
  }

  void consume_all() {
    for (int slot = 0; touch_data_ && slot < slots_; ++slot) consume(slot, partner(), slot);
  }

 private:
  const void* produce(int slot) {
    if (touch_data_) outgoing_.write(slot, seed_of(steps_, rank_, slot));
    return outgoing_.slot(slot);
  }

  int rank_;
  int ranks_;
  int length_;
  int slots_;
  bool touch_data_;
  Mailbox outgoing_;
  Mailbox incoming_;
  std::vector<MPI_Request> requests_;
  int active_ = 0;
  std::uint64_t steps_ = 0;
  std::int64_t damaged_ = 0;
};

/// Any ranks beyond the first two only wait.
class PingPong final : public Exchange {
 public:
  explicit PingPong(const Setup& setup)
      : Exchange(setup, setup.size, 1, setup.touches(), true), rank_(setup.rank) {}

  [[nodiscard]] bool takes_part() const override { return rank_ < 2; }

 private:
  void communicate() override {
    if (rank_ == 0) send(1, 0);
    receive(1 - rank_, 0);
    consume(0, 1 - rank_, 0);
    if (rank_ == 1) send(0, 0);
  }

  int rank_;
};

class Ring final : public Exchange {
 public:
  explicit Ring(const Setup& setup)
      : Exchange(setup, setup.size, 1, setup.touches(), true),
        next_((setup.rank + 1) % setup.ranks),
        previous_((setup.rank + setup.ranks - 1) % setup.ranks) {}

 private:
  void communicate() override {
    start_receive(previous_, 0);
    start_send(next_, 0);
    wait_all();
    consume(0, previous_, 0);
  }

  int next_;
  int previous_;
};

/// Keeps a window of messages in flight.
class Windowed : public Exchange {
 public:
  explicit Windowed(const Setup& setup)
      : Exchange(setup, setup.size, setup.window, setup.touches(), setup.touches()) {}

 protected:
  void start_sends() {
    for (int slot = 0; slot < slots(); ++slot) start_send(partner(), slot);
  }

  void start_receives() {
    for (int slot = 0; slot < slots(); ++slot) start_receive(partner(), slot);
  }
};

class Stream final : public Windowed {
 public:
  using Windowed::Windowed;

 private:
  void communicate() override {
    if (leads()) {
      start_sends();
      wait_all();
      await_signal(partner());
    } else {
      start_receives();
      wait_all();
      consume_all();
      send_signal(partner());
    }
  }
};

class TwoWayStream final : public Windowed {
 public:
  using Windowed::Windowed;

 private:
  void communicate() override {
    start_receives();
    start_sends();
    wait_all();
    consume_all();
  }
};

/// Queues 8-byte messages with a tag each. Filling the queue is timed along with emptying it.
class DeepQueue : public Exchange {
 public:
  explicit DeepQueue(const Setup& setup) : Exchange(setup, 8, setup.size, setup.touches(), true) {}
};

class PostedQueue final : public DeepQueue {
 public:
  using DeepQueue::DeepQueue;

 private:
  void communicate() override {
    if (leads()) {
      await_signal(partner());
      for (int slot = slots() - 1; slot >= 0; --slot) send(partner(), slot, data_tag + slot);
    } else {
      for (int slot = 0; slot < slots(); ++slot) start_receive(partner(), slot, data_tag + slot);
      send_signal(partner());
      wait_all();
      consume_all();
    }
  }
};

class UnexpectedQueue final : public DeepQueue {
 public:
  using DeepQueue::DeepQueue;

 private:
  void communicate() override {
    if (leads()) {
      for (int slot = 0; slot < slots(); ++slot) start_send(partner(), slot, data_tag + slot);
      send_signal(partner());
      wait_all();
      await_signal(partner());
    } else {
      await_signal(partner());
      for (int slot = slots() - 1; slot >= 0; --slot) {
        receive(MPI_ANY_SOURCE, slot, data_tag + slot);
      }
      consume_all();
      send_signal(partner());
    }
  }
};

/// Ranks stand in a line. Each writes a face for either neighbour and reads the faces it gets, so
/// the data moves between caches as it does in a solver.
class Halo final : public Exchange {
 public:
  explicit Halo(const Setup& setup) : Exchange(setup, setup.size, 2, true, true) {
    if (setup.rank > 0) faces_.push_back({setup.rank - 1, 0});
    if (setup.rank + 1 < setup.ranks) faces_.push_back({setup.rank + 1, 1});
  }

 private:
  struct Face {
    int neighbour;
    int side;
  };

  void communicate() override {
    for (const Face& face : faces_) start_receive(face.neighbour, face.side);
    for (const Face& face : faces_) start_send(face.neighbour, face.side);
    wait_all();
    for (const Face& face : faces_) consume(face.side, face.neighbour, 1 - face.side);
  }

  std::vector<Face> faces_;
};

std::unique_ptr<Kernel> prepare_allocated_stream(const Setup& setup) {
  Setup allocated = setup;
  allocated.memory = Memory::mpi;
  return prepare<Stream>(allocated);
}

double one_way_time(const Setup& /*setup*/, double seconds) { return seconds * 1e6 / 2; }
double entry_time(const Setup& setup, double seconds) { return seconds * 1e6 / setup.size; }

double message_rate(const Setup& setup, double seconds) {
  return setup.ranks / 2.0 * setup.window / seconds;
}

double bandwidth(const Setup& setup, double seconds) {
  return message_rate(setup, seconds) * setup.size / 1e6;
}

double two_way_bandwidth(const Setup& setup, double seconds) {
  return 2 * bandwidth(setup, seconds);
}

}  // namespace

std::vector<Benchmark> message_benchmarks() {
  constexpr Metric one_way{"mb_per_s", "Bandwidth (MB/s)", bandwidth};
  constexpr Metric per_entry{"us", "Per message (us)", entry_time};
  // clang-format off
  return allowing_device({
      {"latency", "Latency", Axis::bytes, Ranks::two, many, some,
       {{"us", "Latency (us)", one_way_time}}, prepare<PingPong>},
      {"bandwidth", "Bandwidth", Axis::bytes, Ranks::two, few, fewest,
       {one_way}, prepare<Stream>},
      {"bystanders", "Latency While Other Ranks Wait", Axis::bytes, Ranks::several, many, some,
       {{"us", "Latency (us)", one_way_time}}, prepare<PingPong>},
      {"alloc-bw", "Bandwidth in MPI_Alloc_mem's Memory", Axis::bytes, Ranks::two, few, fewest,
       {one_way}, prepare_allocated_stream},
      {"bibandwidth", "Bi-Directional Bandwidth", Axis::bytes, Ranks::two, few, fewest,
       {{"mb_per_s", "Bandwidth (MB/s)", two_way_bandwidth}}, prepare<TwoWayStream>},
      {"rate", "Multiple Bandwidth / Message Rate", Axis::bytes, Ranks::even, few, fewest,
       {one_way, {"messages_per_s", "Messages/s", message_rate}}, prepare<Stream>},
      {"posted", "Posted Receives, Matched in Reverse", Axis::depth, Ranks::two, few, fewest,
       {per_entry}, prepare<PostedQueue>},
      {"unexpected", "Unexpected Messages, Any Source, in Reverse", Axis::depth, Ranks::two, few,
       fewest, {per_entry}, prepare<UnexpectedQueue>},
      {"ring", "Ring Exchange", Axis::bytes, Ranks::several, some, few,
       {{"us", "Exchange (us)", step_time}}, prepare<Ring>},
      {"halo", "Halo Exchange", Axis::bytes, Ranks::several, some, few,
       {{"us", "Exchange (us)", step_time}}, prepare<Halo>},
  }, {"alloc-bw"});
  // clang-format on
}

}  // namespace bench
