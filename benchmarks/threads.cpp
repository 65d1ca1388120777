// Threads that each drive a communicator of their own.
#include <mpi.h>

#include <atomic>
#include <barrier>
#include <thread>

#include "benchmark.hpp"

namespace bench {
namespace {

/// Enough that waking the threads takes no noticeable part of a step.
constexpr int windows_per_step = 2000;

/// Each rank sends windows of 8-byte messages to the next, which in a job of one is itself.
class Threads final : public Kernel {
 public:
  explicit Threads(const Setup& setup)
      : setup_(setup), communicators_(setup.size), gate_(setup.size + 1) {
    for (MPI_Comm& comm : communicators_) {
      MPI_Comm_dup(MPI_COMM_WORLD, &comm);
      threads_.emplace_back([this, comm] {
        for (gate_.arrive_and_wait(); !over_; gate_.arrive_and_wait()) {
          drive(comm);
          gate_.arrive_and_wait();
        }
      });
    }
  }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() override {
    over_ = true;
    gate_.arrive_and_wait();
    threads_.clear();
    for (MPI_Comm& comm : communicators_) MPI_Comm_free(&comm);
  }

  void step() override {
    gate_.arrive_and_wait();
    gate_.arrive_and_wait();
  }

  [[nodiscard]] std::int64_t damaged() const override { return damaged_; }

 private:
  void drive(MPI_Comm comm) {
    const int window = setup_.window;
    const int next = (setup_.rank + 1) % setup_.ranks;
    const int previous = (setup_.rank + setup_.ranks - 1) % setup_.ranks;
    std::vector<std::int64_t> incoming(window);
    std::vector<MPI_Request> requests(2 * incoming.size());
    for (std::int64_t round = 1; round <= windows_per_step; ++round) {
      for (int i = 0; i < window; ++i) {
        MPI_Irecv(&incoming[i], 1, MPI_INT64_T, previous, 0, comm, &requests[i]);
      }
      for (int i = 0; i < window; ++i) {
        MPI_Isend(&round, 1, MPI_INT64_T, next, 0, comm, &requests[window + i]);
      }
      MPI_Waitall(2 * window, requests.data(), MPI_STATUSES_IGNORE);
      for (int i = 0; setup_.validate && i < window; ++i) damaged_ += incoming[i] != round ? 1 : 0;
    }
  }

  Setup setup_;
  std::vector<MPI_Comm> communicators_;
  std::atomic<std::int64_t> damaged_ = 0;
  std::barrier<> gate_;  ///< At the start and the end of each step.
  bool over_ = false;
  std::vector<std::jthread> threads_;
};

double summed_rate(const Setup& setup, double seconds) {
  return 1.0 * setup.ranks * setup.size * windows_per_step * setup.window / seconds;
}

}  // namespace

std::vector<Benchmark> thread_benchmarks() {
  constexpr Metric rate{"messages_per_s", "Messages/s", summed_rate};
  return {{"threads", "Message Rate of Threads", Axis::threads, Ranks::any, fewest, fewest,
           std::vector{rate}, prepare<Threads>}};
}

}  // namespace bench
