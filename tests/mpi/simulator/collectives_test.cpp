// MPI's collectives with real data on simulated jobs, with every element checked.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>

#include "lib/mpi/collectives/cost_model.hpp"
#include "tests/mpi/simulator/cluster.hpp"
#include "tests/mpi/simulator/trace.hpp"

namespace tagwire::scale {
namespace {

using namespace std::chrono_literals;
using Word = std::uint64_t;

/// Differs for each rank and place, and has a simple sum over ranks.
Word word(Word rank, Word place) { return (rank * rank + 1) * (place * 0x9e3779b97f4a7c15 + 1); }
Word sum_below(Word end, Word place) {
  return ((end - 1) * end * (2 * end - 1) / 6 + end) * word(0, place);
}

/// A run of ranks is a word of two halves. Joining runs that are out of order or apart spoils it.
Word run_of(Word first, Word end, Word place) { return (first + place) << 32 | (end + place); }

void join_runs(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
  for (int i = 0; i < *count; ++i) {
    const Word low = static_cast<Word*>(in)[i];
    Word& high = static_cast<Word*>(inout)[i];
    high = (low & 0xffffffff) == high >> 32 ? (low >> 32 << 32) | (high & 0xffffffff) : 0;
  }
}

struct Trial {
  Collective collective;
  int count;  ///< Of each part.
  int root;
  bool commutes = true;
};

enum class Result : std::uint8_t { right, wrong, failed };

/// One rank's part in a trial.
class Participant {
 public:
  Participant(MPI_Comm comm, const Trial& trial) : comm_(comm), trial_(trial), count_(trial.count) {
    MPI_Comm_rank(comm, &rank_);
    MPI_Comm_size(comm, &size_);
  }

  Result run() {
    static MPI_Op join = [] {
      MPI_Op op = MPI_OP_NULL;
      MPI_Op_create(join_runs, 0, &op);
      return op;
    }();
    MPI_Op op = trial_.commutes ? MPI_SUM : join;
    MPI_Datatype type = MPI_UINT64_T;
    const int root = trial_.root;
    const int all = count_ * size_;
    const int own = count_ * rank_;
    const auto from_each = [&](int offset) {
      return [=, this](int i) { return word(i / count_, offset + i % count_); };
    };
    const auto total = [&](int ranks, int offset) {
      return [=, this](int i) {
        return trial_.commutes ? sum_below(ranks, offset + i) : run_of(0, ranks, offset + i);
      };
    };
    const auto from_root = [&](int offset) {
      return [=](int i) { return word(root, offset + i); };
    };
    switch (trial_.collective) {
      case Collective::barrier: return check(MPI_Barrier(comm_), from_root(0));
      case Collective::bcast:
        in(count_);
        out_ = std::move(in_);
        return check(MPI_Bcast(out_.data(), count_, type, root, comm_), from_root(0));
      case Collective::reduce:
        return check(MPI_Reduce(operand(count_), out(rank_ == root ? count_ : 0), count_, type, op,
                                root, comm_),
                     total(size_, 0));
      case Collective::allreduce:
        return check(MPI_Allreduce(operand(count_), out(count_), count_, type, op, comm_),
                     total(size_, 0));
      case Collective::scan:
        return check(MPI_Scan(operand(count_), out(count_), count_, type, op, comm_),
                     total(rank_ + 1, 0));
      case Collective::gather:
        return check(MPI_Gather(in(count_), count_, type, out(rank_ == root ? all : 0), count_,
                                type, root, comm_),
                     from_each(0));
      case Collective::scatter:
        return check(MPI_Scatter(in(rank_ == root ? all : 0), count_, type, out(count_), count_,
                                 type, root, comm_),
                     from_root(own));
      case Collective::allgather:
        return check(MPI_Allgather(in(count_), count_, type, out(all), count_, type, comm_),
                     from_each(0));
      case Collective::alltoall:
        return check(MPI_Alltoall(in(all), count_, type, out(all), count_, type, comm_),
                     from_each(own));
      case Collective::reduce_scatter:
        return check(MPI_Reduce_scatter_block(operand(all), out(count_), count_, type, op, comm_),
                     total(size_, own));
    }
    return Result::wrong;
  }

 private:
  const Word* fill(int count, bool with_runs) {
    in_.resize(count);
    Word* const words = in_.data();
    for (int i = 0; i < count; ++i)
      words[i] = with_runs ? run_of(rank_, rank_ + 1, i) : word(rank_, i);
    return words;
  }
  const Word* in(int count) { return fill(count, false); }
  const Word* operand(int count) { return fill(count, !trial_.commutes); }
  Word* out(int count) { return out_.resize(count), out_.data(); }

  Result check(int error, const auto& expected) {
    if (error != MPI_SUCCESS) return Result::failed;
    for (int i = 0; const Word each : out_) {
      if (each != expected(i++)) return Result::wrong;
    }
    return Result::right;
  }

  MPI_Comm comm_;
  Trial trial_;
  int count_;
  int rank_ = 0;
  int size_ = 0;
  std::vector<Word> in_;
  std::vector<Word> out_;
};

std::string words_for(const Trial& trial, const NodeLayout& layout, const Conditions& conditions) {
  return fmt::format("{} of {} words, root {}, {}; {} ranks on {} nodes, seed {}",
                     collective_names[static_cast<int>(trial.collective)], trial.count, trial.root,
                     trial.commutes ? "commutes" : "in order", layout.size(), layout.count(),
                     conditions.seed);
}

/// Without deaths every rank gets the right result. With them it may get an error instead.
/// Returns how many steps the rank `watched` took.
std::int64_t run_trial(const Trial& trial, const NodeLayout& layout, const Conditions& conditions,
                       Rank watched = 0) {
  Cluster cluster{layout, conditions};
  int entered = 0;
  int wrong = 0;
  int failed = 0;
  const std::string faults = cluster.run([&](Rank) {
    ++entered;
    const Result result = Participant{MPI_COMM_WORLD, trial}.run();
    const bool left_early = trial.collective == Collective::barrier && entered < layout.size();
    wrong += result == Result::wrong || (result == Result::right && left_early) ? 1 : 0;
    failed += result == Result::failed && conditions.deaths.empty() ? 1 : 0;
  });
  EXPECT_TRUE(faults.empty() && wrong == 0 && failed == 0)
      << words_for(trial, layout, conditions) << ": " << wrong << " wrong, " << failed
      << " failed. " << faults;
  return cluster.traffic(watched).steps;
}

bool has_parts(Collective collective) { return collective >= Collective::gather; }

/// TW_SEEDS=N runs N times as many.
std::uint64_t seeds(std::uint64_t usual) {
  const char* factor = std::getenv("TW_SEEDS");
  return usual * (factor != nullptr ? std::strtoull(factor, nullptr, 10) : 1);
}

/// A job, a collective and an order of delivery.
struct Drawn {
  explicit Drawn(std::uint64_t seed, int most_ranks, int most_bytes) : random(seed) {
    const int size = between(2, scaled(most_ranks - 1) + 1);
    const int per_node = scaled(size);
    std::vector<int> nodes(size);
    const int kind = between(0, 5);
    for (int rank = 1; rank < size; ++rank) {
      nodes[rank] = kind == 0   ? between(0, per_node)
                    : kind == 1 ? rank % per_node
                    : kind == 2 ? nodes[rank - 1] + (between(1, per_node) == 1 ? 1 : 0)
                                : rank / per_node;
    }
    layout = NodeLayout{size, [&](int rank) { return nodes[rank]; }};
    trial.collective = Collective(seed % collective_names.size());
    trial.count =
        scaled(std::max(most_bytes / 8 / size / (has_parts(trial.collective) ? size : 1), 1));
    trial.root = between(0, size - 1);
    trial.commutes = between(0, 1) == 0;
    conditions = {.seed = seed, .jitter = between(0, 2) * 20us, .unbuffered = between(0, 2) / 2.0};
  }

  int between(int least, int most) { return least + random() % (most - least + 1); }
  /// From 1 to `most`, with each order of magnitude about as likely.
  int scaled(int most) {
    const int top = std::max(most >> between(0, std::bit_width<unsigned>(most) - 1), 1);
    return between((top + 1) / 2, top);
  }

  std::mt19937 random;
  NodeLayout layout;
  Trial trial{};
  Conditions conditions;
};

TEST(Collectives, AreRightForAnyLayoutLengthAndOrderOfDelivery) {
  for (std::uint64_t seed = 1; seed <= seeds(300) && !HasFailure(); ++seed) {
    const Drawn drawn{seed, 150, 16 << 20};
    run_trial(drawn.trial, drawn.layout, drawn.conditions);
  }
}

TEST(Collectives, NeitherHangNorLieWhenRanksDieAtAnyStep) {
  for (std::uint64_t seed = 1; seed <= seeds(300) && !HasFailure(); ++seed) {
    Drawn drawn{seed, 40, 2 << 20};
    for (int deaths = drawn.between(1, 2); deaths > 0; --deaths) {
      const Rank victim = drawn.between(0, drawn.layout.size() - 1);
      const std::int64_t steps = run_trial(drawn.trial, drawn.layout, drawn.conditions, victim);
      drawn.conditions.deaths[victim] = drawn.between(0, std::max<int>(steps, 1) - 1);
    }
    run_trial(drawn.trial, drawn.layout, drawn.conditions);
  }
}

TEST(Collectives, AreRightOnCommunicatorsThatWereSplitAndDuplicated) {
  Cluster cluster{NodeLayout::blocks(200, 16), {.jitter = 20us, .unbuffered = 0.5}};
  const auto program = [](Rank rank) {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 3, rank * 7 % 200, &part);
    MPI_Comm_dup(part, &copy);
    keep_on_messages(copy);
    for (std::size_t kind = 0; kind < collective_names.size(); ++kind) {
      EXPECT_EQ(Participant(copy, {Collective(kind), 3, 5, false}).run(), Result::right) << kind;
    }
    MPI_Comm_free(&part);
    MPI_Comm_free(&copy);
  };
  EXPECT_EQ(cluster.run(program), "");
}

/// The standard forbids it. `program(rank, size, count, room)` moves parts of `count` words.
void check_spare_room(int count, int room, const auto& program) {
  for (const NodeLayout& layout : {NodeLayout::blocks(24, 24), NodeLayout::blocks(15, 1),
                                   NodeLayout::blocks(14, 4), NodeLayout::round_robin(12, 2)}) {
    Cluster cluster{layout};
    EXPECT_EQ(cluster.run([&](Rank rank) { program(rank, layout.size(), count, room); }), "")
        << layout.size() << " ranks on " << layout.count() << " nodes";
  }
}

TEST(Collectives, OfASmallJobBroadcastIntoSpareRoom) {
  check_spare_room(3, 12 * 4096 - 1, [](Rank rank, int /*size*/, int count, int room) {
    std::vector<Word> words(room, rank);
    EXPECT_EQ(MPI_Bcast(words.data(), rank == 5 ? count : room, MPI_UINT64_T, 5, MPI_COMM_WORLD),
              MPI_SUCCESS);
    EXPECT_EQ(words[count - 1], 5U);
  });
}

TEST(Collectives, OfASmallJobGatherAndScatterIntoSpareRoom) {
  check_spare_room(129, 140, [](Rank rank, int size, int count, int room) {
    MPI_Datatype type = MPI_UINT64_T;
    std::vector<Word> mine(room, rank);
    std::vector<Word> all(static_cast<std::size_t>(size) * room);
    EXPECT_EQ(MPI_Gather(mine.data(), count, type, all.data(), room, type, 5, MPI_COMM_WORLD),
              MPI_SUCCESS);
    for (Word i = 0; rank == 5 && i < all.size(); i += room) EXPECT_EQ(all[i], i / room);
    std::iota(all.begin(), all.end(), 0);
    EXPECT_EQ(MPI_Scatter(all.data(), count, type, mine.data(), room, type, 5, MPI_COMM_WORLD),
              MPI_SUCCESS);
    EXPECT_EQ(mine[0], static_cast<Word>(rank * count));
  });
}

TEST(Collectives, ALongScanIsPipelinedThoughTheLastNodeHasOneRank) {
  const mpi::Shape shape{.ranks = 17, .nodes = 2, .sharing = 16, .has_levels = true};
  EXPECT_EQ(mpi::Chooser{}.choose({mpi::Collective::scan, shape, 64 << 20}).algorithm,
            mpi::Algorithm::pipeline);
}

TEST(Collectives, AreRightForShortDataAmong4096Ranks) {
  for (auto kind = Collective::barrier; kind < Collective::allgather;
       kind = Collective(int(kind) + 1)) {
    run_trial({kind, 2, 1234}, NodeLayout::blocks(4096, 64), {.jitter = 5us});
  }
}

TEST(Large, EveryCollectiveIsRightAmongThousandsOfRanks) {
  for (const NodeLayout& layout : {NodeLayout::blocks(4096, 64), NodeLayout::blocks(3001, 1),
                                   NodeLayout::round_robin(1000, 30)}) {
    for (std::size_t kind = 0; kind < collective_names.size(); ++kind) {
      const auto collective = Collective(kind);
      run_trial({collective, 1, 777, false}, layout, {.jitter = 5us});
      const int longer = has_parts(collective) ? 3 : 16 << 10;
      run_trial({collective, longer, 777}, layout, {.jitter = 5us});
    }
  }
}

}  // namespace
}  // namespace tagwire::scale
