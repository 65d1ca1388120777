// One-sided operations by rank 0 on the window of rank 1, which waits in the library.
#include <mpi.h>

#include <algorithm>
#include <optional>

#include "benchmark.hpp"
#include "mailbox.hpp"

namespace bench {
namespace {

constexpr int origin_rank = 0;
constexpr int target_rank = 1;

/// A window with `slots` slots, and as many in the rank's own memory.
class OneSided : public Kernel {
 public:
  OneSided(const OneSided&) = delete;
  OneSided& operator=(const OneSided&) = delete;
  ~OneSided() override { MPI_Win_free(&window_); }

  [[nodiscard]] std::int64_t damaged() const final { return damaged_; }

 protected:
  OneSided(const Setup& setup, int slots)
      : setup_(setup),
        local_(setup.size, slots, setup.validate, setup.offsets.send,
               setup.memory == Memory::device ? Memory::device : Memory::heap) {
    const MPI_Aint size = MPI_Aint{setup.size} * slots;
    if (setup.memory == Memory::mpi) {
      start_ = setup.offsets.receive;
      MPI_Win_allocate(start_ + size, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                       static_cast<void*>(&exposed_), &window_);
      exposed_ += start_;
    } else {
      exposed_ = own_.emplace(setup.size, slots, true, setup.offsets.receive, setup.memory).slot(0);
      MPI_Win_create(exposed_, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window_);
    }
  }

  [[nodiscard]] MPI_Aint place_of(int slot) const { return start_ + MPI_Aint{setup_.size} * slot; }

  void put(int peer, int slot) {
    if (setup_.validate) local_.write(slot, seed_of(steps_, setup_.rank, slot));
    MPI_Put(local_.slot(slot), setup_.size, MPI_BYTE, peer, place_of(slot), setup_.size, MPI_BYTE,
            window_);
  }

  Setup setup_;
  Mailbox local_;
  unsigned char* exposed_ = nullptr;
  MPI_Win window_ = MPI_WIN_NULL;
  std::uint64_t steps_ = 0;
  std::int64_t damaged_ = 0;
  std::optional<Mailbox> own_;

 private:
  MPI_Aint start_ = 0;
};

/// All steps are in one epoch, and end with a flush. The window starts as zeros, or else with the
/// message of seed 0.
class Passive : public OneSided {
 public:
  Passive(const Passive&) = delete;
  Passive& operator=(const Passive&) = delete;
  ~Passive() override { MPI_Win_unlock_all(window_); }

  [[nodiscard]] bool takes_part() const final { return setup_.rank == origin_rank; }

 protected:
  Passive(const Setup& setup, int slots, bool zeros) : OneSided(setup, slots) {
    local_.write(0, 0);
    unsigned char* on_host = own_ ? own_->on_host(0) : exposed_;
    std::fill_n(on_host, static_cast<std::size_t>(setup.size) * slots, 0);
    if (!zeros) std::copy_n(local_.on_host(0), setup.size, on_host);
    for (int slot = 0; own_ && slot < slots; ++slot) own_->upload(slot);
    MPI_Win_lock_all(0, window_);
    MPI_Win_sync(window_);
  }

  void flush() { MPI_Win_flush(target_rank, window_); }

  /// Overwrites the local slot first, so that a get which brings nothing is noticed.
  void fetch(int slot) {
    if (setup_.validate) {
      std::fill_n(local_.on_host(slot), setup_.size, 0xff);
      local_.upload(slot);
    }
    MPI_Get(local_.slot(slot), setup_.size, MPI_BYTE, target_rank, place_of(slot), setup_.size,
            MPI_BYTE, window_);
    flush();
  }
};

class Puts final : public Passive {
 public:
  Puts(const Setup& setup, int slots) : Passive(setup, slots, true), slots_(slots) {}

  void step() override {
    ++steps_;
    for (int slot = 0; slot < slots_; ++slot) put(target_rank, slot);
    flush();
    for (int slot = 0; setup_.validate && slot < slots_; ++slot) {
      fetch(slot);
      if (!local_.holds(slot, seed_of(steps_, origin_rank, slot))) ++damaged_;
    }
  }

 private:
  int slots_;
};

struct Get final : Passive {
  explicit Get(const Setup& setup) : Passive(setup, 1, false) {}

  void step() override {
    fetch(0);
    if (setup_.validate && !local_.holds(0, 0)) ++damaged_;
  }
};

/// Adds as many doubles as fit in the size.
struct Accumulate final : Passive {
  explicit Accumulate(const Setup& setup) : Passive(setup, 1, true) { fill(); }

  void step() override {
    if (setup_.validate) fill();
    MPI_Accumulate(terms, count, MPI_DOUBLE, target_rank, place_of(0), count, MPI_DOUBLE, MPI_SUM,
                   window_);
    flush();
    if (!setup_.validate) return;
    fetch(0);
    const auto times = static_cast<double>(++steps_);
    bool right = true;
    for (int i = 0; i < count; ++i) right &= terms[i] == times * (i + 1);
    if (!right) ++damaged_;
  }

  void fill() const {
    for (int i = 0; i < count; ++i) terms[i] = i + 1;
  }

  double* terms = reinterpret_cast<double*>(local_.slot(0));
  int count = setup_.size / 8;
};

Setup with_one_word(Setup setup) {
  setup.size = sizeof(std::uint64_t);
  return setup;
}

struct FetchAndOp final : Passive {
  explicit FetchAndOp(const Setup& setup) : Passive(with_one_word(setup), 1, true) {}

  void step() override {
    const std::uint64_t one = 1;
    std::uint64_t before = 0;
    MPI_Fetch_and_op(&one, &before, MPI_UINT64_T, target_rank, place_of(0), MPI_SUM, window_);
    flush();
    if (setup_.validate && before != steps_++) ++damaged_;
  }
};

/// In each epoch both ranks put to the other. Slots alternate, so one can be read in the next.
class Active : public OneSided {
 protected:
  explicit Active(const Setup& setup) : OneSided(setup, 2) {}

  [[nodiscard]] int peer() const { return 1 - setup_.rank; }
  [[nodiscard]] int slot() const { return static_cast<int>(steps_ % 2); }

  void end_step() {
    if (setup_.validate) {
      std::copy_n(exposed_ + MPI_Aint{setup_.size} * slot(), setup_.size, local_.slot(slot()));
      if (!local_.holds(slot(), seed_of(steps_, peer(), slot()))) ++damaged_;
    }
    ++steps_;
  }
};

struct Fence final : Active {
  explicit Fence(const Setup& setup) : Active(setup) { MPI_Win_fence(0, window_); }

  void step() override {
    put(peer(), slot());
    MPI_Win_fence(0, window_);
    end_step();
  }
};

class PostStart final : public Active {
 public:
  explicit PostStart(const Setup& setup) : Active(setup) {
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_excl(world, 1, &setup.rank, &other_);
    MPI_Group_free(&world);
  }
  PostStart(const PostStart&) = delete;
  PostStart& operator=(const PostStart&) = delete;
  ~PostStart() override { MPI_Group_free(&other_); }

  void step() override {
    MPI_Win_post(other_, 0, window_);
    MPI_Win_start(other_, 0, window_);
    put(peer(), slot());
    MPI_Win_complete(window_);
    MPI_Win_wait(window_);
    end_step();
  }

 private:
  MPI_Group other_ = MPI_GROUP_NULL;
};

std::unique_ptr<Kernel> prepare_put(const Setup& setup) { return std::make_unique<Puts>(setup, 1); }

std::unique_ptr<Kernel> prepare_puts(const Setup& setup) {
  return std::make_unique<Puts>(setup, setup.window);
}

template <auto prepare_kernel>
std::unique_ptr<Kernel> allocated(const Setup& setup) {
  Setup changed = setup;
  changed.memory = Memory::mpi;
  return prepare_kernel(changed);
}

double put_rate(const Setup& setup, double seconds) { return setup.window / seconds; }

}  // namespace

std::vector<Benchmark> one_sided_benchmarks() {
  constexpr Metric flushed{"us", "With flush (us)", step_time};
  constexpr Metric epoch{"us", "Epoch (us)", step_time};
  constexpr Metric rate{"messages_per_s", "Puts/s", put_rate};
  const auto row = [](auto name, auto title, const Metric& metric, auto* kernel,
                      Axis axis = Axis::bytes, int alignment = 1) {
    return Benchmark{name, title, axis, Ranks::two, some, fewest, {metric}, kernel, alignment};
  };
  std::vector<Benchmark> all{
      row("put", "Put", flushed, allocated<prepare_put>),
      row("get", "Get", flushed, allocated<prepare<Get>>),
      row("accumulate", "Accumulate", flushed, allocated<prepare<Accumulate>>, Axis::bytes,
          alignof(double)),
      row("fetch-op", "Fetch-and-Op", flushed, allocated<prepare<FetchAndOp>>, Axis::none),
      row("put-rate", "Put Rate", rate, allocated<prepare_puts>),
      row("own-put", "Put to the Program's Own Memory", flushed, prepare_put),
      row("own-get", "Get from the Program's Own Memory", flushed, prepare<Get>),
      row("own-fetch-op", "Fetch-and-Op in the Program's Own Memory", flushed, prepare<FetchAndOp>,
          Axis::none),
      row("own-put-rate", "Put Rate to the Program's Own Memory", rate, prepare_puts),
      row("fence", "Put and Fence", epoch, allocated<prepare<Fence>>),
      row("pscw", "Post, Start, Put, Complete and Wait", epoch, allocated<prepare<PostStart>>),
  };
  // MPI_Win_allocate gives the host's memory.
  return allowing_device(all,
                         {"put", "get", "accumulate", "fetch-op", "put-rate", "fence", "pscw"});
}

}  // namespace bench
