// Seeded random programs. Every rank draws the whole program and applies it to a sequential model,
// and makes the calls that are its own. TW_SEEDS says how many programs each flavour runs.
#include <algorithm>
#include <array>
#include <deque>
#include <numeric>
#include <random>

#include "fixture.hpp"

namespace {

using Word = std::uint32_t;
using Words = std::vector<Word>;

struct Operator {
  MPI_Op op;
  Word (*apply)(Word old, Word operand);
};

const std::array<Operator, 8> operators{{
    {MPI_SUM, [](Word a, Word b) { return a + b; }},
    {MPI_PROD, [](Word a, Word b) { return a * b; }},
    {MPI_MAX, [](Word a, Word b) { return std::max(a, b); }},
    {MPI_BAND, [](Word a, Word b) { return a & b; }},
    {MPI_BXOR, [](Word a, Word b) { return a ^ b; }},
    {MPI_LXOR, [](Word a, Word b) -> Word { return (a != 0) != (b != 0) ? 1 : 0; }},
    {MPI_REPLACE, [](Word, Word b) { return b; }},
    {MPI_NO_OP, [](Word a, Word) { return a; }},
}};
const Operator& summing = operators[0];
const Operator& replacing = operators[6];
const Operator& reading = operators[7];

/// Rows of words, as a datatype and as the place of each word.
struct Layout {
  enum class Shape : std::uint8_t { plain, contiguous, vector, resized, subarray, shuffled };

  Layout(Shape shape, int rows, int width, std::minstd_rand& random) {
    const int stride = width + (shape > Shape::contiguous ? 1 : 0);
    const int first = shape >= Shape::subarray ? 1 : 0;
    span = rows * stride;
    std::vector<int> starts(rows);
    for (int row = 0; row < rows; ++row) starts[row] = first + row * stride;
    if (shape == Shape::shuffled) std::shuffle(starts.begin(), starts.end(), random);
    for (const int start : starts) {
      for (int i = 0; i < width; ++i) places.push_back(start + i);
    }

    MPI_Datatype row = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(width, MPI_UINT32_T, &row);
    const int box[][2] = {{rows, stride}, {rows, width}, {0, 1}};
    switch (shape) {
      case Shape::plain: count = rows * width; break;
      case Shape::contiguous: MPI_Type_contiguous(rows, row, &type); break;
      case Shape::vector: MPI_Type_vector(rows, width, stride, MPI_UINT32_T, &type); break;
      case Shape::resized:
        MPI_Type_create_resized(row, 0, stride * MPI_Aint{sizeof(Word)}, &type);
        count = rows;
        break;
      case Shape::subarray:
        MPI_Type_create_subarray(2, box[0], box[1], box[2], MPI_ORDER_C, MPI_UINT32_T, &type);
        break;
      case Shape::shuffled:
        MPI_Type_create_indexed_block(rows, width, starts.data(), MPI_UINT32_T, &type);
    }
    MPI_Type_free(&row);
    if (type != MPI_UINT32_T) MPI_Type_commit(&type);
  }
  Layout(const Layout&) = delete;
  Layout& operator=(const Layout&) = delete;
  /// While its operation is still under way.
  ~Layout() {
    if (type != MPI_UINT32_T) MPI_Type_free(&type);
  }

  MPI_Datatype type = MPI_UINT32_T;
  int count = 1;
  int span = 0;
  std::vector<int> places;
};

/// Each window has a share for every origin, and one that all of them add to. An origin gets
/// another share in each epoch. It has puts and gets that do not overlap in the first half, and
/// atomic operations, whose order MPI keeps, in the second.
class Program {
 public:
  Program(Flavor flavor, MPI_Comm comm, int rank, int size, int seed)
      : comm_(comm),
        rank_(rank),
        size_(size),
        random_(seed),
        half_(is_small() ? 6000 : 40000),
        model_(size, Words(std::size_t{2} * half_ * (size + 1))),
        window_(flavor, comm, std::ssize(model_[0]) * MPI_Aint{sizeof(Word)},
                (rank + seed) % 2 == 0 ? 1 : sizeof(Word)) {}

  void run(int epochs) {
    for (epoch_ = 0; epoch_ < epochs; ++epoch_) {
      SCOPED_TRACE("epoch " + std::to_string(epoch_));
      const int kind = below(4);
      kind == 0 ? with_fences() : kind == 1 ? with_groups() : with_locks(kind == 2);
      settle();
      const Words& mine = model_[rank_];
      if (!std::equal(mine.begin(), mine.end(), window_.as<Word>())) {
        const auto wrong = std::mismatch(mine.begin(), mine.end(), window_.as<Word>());
        FAIL() << "word " << wrong.first - mine.begin() << " after an epoch of kind " << kind;
      }
      const int place = below(static_cast<int>(mine.size()));
      for (Words& memory : model_) memory[place] = epoch_;
      window_.as<Word>()[place] = epoch_;
    }
  }

 private:
  enum class Call : std::uint8_t { put, get, accumulate, get_accumulate, fetch_and_op, swap, add };

  struct Buffers {
    Words operands;
    Words results;
    Words expected;
    Word compared = 0;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  int below(int bound) { return static_cast<int>(random_() % bound); }

  void with_fences() {
    MPI_Win_fence(below(2) * MPI_MODE_NOPRECEDE, window_);
    for (int more = below(3); more >= 0; --more, ++epoch_) {
      for (int pair = 0; pair < size_ * size_; ++pair) access(pair / size_, pair % size_, false);
      MPI_Win_fence(more == 0 ? MPI_MODE_NOSUCCEED : 0, window_);
      settle();
    }
  }

  void with_groups() {
    std::vector<int> pairs;
    std::vector<int> origins;
    std::vector<int> targets;
    for (int pair = 0; pair < size_ * size_; ++pair) {
      if (below(3) == 0) continue;
      pairs.push_back(pair);
      if (pair % size_ == rank_) origins.push_back(pair / size_);
      if (pair / size_ == rank_) targets.push_back(pair % size_);
    }
    const int promise = below(3) == 0 ? MPI_MODE_NOCHECK : 0;
    MPI_Group group = group_of(comm_, origins);
    MPI_Win_post(group, promise, window_);
    MPI_Group_free(&group);
    if (promise != 0) MPI_Barrier(comm_);
    group = group_of(comm_, targets);
    MPI_Win_start(group, promise, window_);
    MPI_Group_free(&group);
    for (const int pair : pairs) access(pair / size_, pair % size_, false);
    MPI_Win_complete(window_);
    settle();
    if (below(2) == 0) {
      MPI_Win_wait(window_);
    } else {
      for (int done = 0; done == 0; sched_yield()) MPI_Win_test(window_, &done);
    }
  }

  void with_locks(bool all) {
    MPI_Barrier(comm_);
    if (all) MPI_Win_lock_all(below(2) * MPI_MODE_NOCHECK, window_);
    for (int pair = 0; pair < size_ * size_; ++pair) {
      const int origin = pair / size_;
      const int target = pair % size_;
      const int lock = below(2) == 0 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE;
      if (origin == rank_ && !all) MPI_Win_lock(lock, target, 0, window_);
      access(origin, target, true);
      if (origin == rank_ && !all) {
        MPI_Win_unlock(target, window_);
        settle();
      }
    }
    if (all) MPI_Win_unlock_all(window_);
    MPI_Barrier(comm_);
  }

  void access(int origin, int target, bool passive) {
    int used = 0;
    for (int calls = below(8); calls > 0; --calls) {
      operate(origin, target, used, passive && below(3) == 0);
      if (!passive || below(4) != 0) continue;
      const int flush = below(4);
      if (flush < 2) used = 0;
      if (origin != rank_) continue;
      if (flush == 0) MPI_Win_flush(target, window_);
      if (flush == 1) MPI_Win_flush_all(window_);
      if (flush == 2) MPI_Win_flush_local(target, window_);
      if (flush == 3) MPI_Win_flush_local_all(window_);
      if (flush % 2 == 1) settle();
    }
  }

  /// `used` words of the origin's share are taken by puts and gets since the last flush.
  void operate(int origin, int target, int& used, bool with_request) {
    const auto call = static_cast<Call>(below(7));
    const bool single = call == Call::fetch_and_op || call == Call::swap;
    const int rows = single ? 1 : 1 + below(below(8) == 0 ? half_ / 250 : 4);
    const int width = single ? 1 : 1 + below(below(8) == 0 ? half_ / rows - 8 : 5);
    const auto shape = [&] { return static_cast<Layout::Shape>(single ? 0 : below(9) % 6); };
    const Layout from(shape(), rows, width, random_);
    const Layout into(shape(), rows, width, random_);
    const Layout there(shape(), rows, width, random_);

    int start = 2 * half_ * (call == Call::add ? size_ : (origin + epoch_) % size_);
    if (call > Call::get) {
      start += half_ + below(7);
    } else if (used + there.span <= half_) {
      start += std::exchange(used, used + there.span);
    } else {
      return;
    }
    Word* memory = &model_[target][start];

    const bool fetches = call != Call::put && call != Call::accumulate && call != Call::add;
    const Operator* how = &operators[below(fetches ? 8 : 7)];
    if (call == Call::put || call == Call::swap) how = &replacing;
    if (call == Call::get) how = &reading;
    if (call == Call::add) how = &summing;
    Buffers buffers{Words(from.span), Words(into.span), Words(into.span)};
    buffers.compared = *memory + below(2);
    if (call == Call::swap && buffers.compared != *memory) how = &reading;
    Word operand = random_();
    for (int i = 0; i < rows * width; ++i, operand = operand * 1664525 + 1013904223) {
      Word& word = memory[there.places[i]];
      buffers.operands[from.places[i]] = operand;
      if (fetches) buffers.expected[into.places[i]] = word;
      word = how->apply(word, operand);
    }

    const bool waits = below(2) == 0;
    if (origin != rank_) return;
    Buffers& mine = pending_.emplace_back(std::move(buffers));
    const MPI_Aint at = window_.at(target, start * MPI_Aint{sizeof(Word)});
    issue(call, how->op, mine, from, into, there, target, at, with_request);
    if (waits && mine.request != MPI_REQUEST_NULL) finish(mine);
  }

  void issue(Call call, MPI_Op op, Buffers& buffers, const Layout& from, const Layout& into,
             const Layout& there, int target, MPI_Aint at, bool with_request) {
    const Word* in = buffers.operands.data();
    Word* out = buffers.results.data();
    const auto either = [&](auto plain, auto requesting, auto... arguments) {
      with_request ? requesting(arguments..., window_, &buffers.request)
                   : plain(arguments..., window_);
    };
    switch (call) {
      case Call::put:
        either(MPI_Put, MPI_Rput, in, from.count, from.type, target, at, there.count, there.type);
        break;
      case Call::get:
        either(MPI_Get, MPI_Rget, out, into.count, into.type, target, at, there.count, there.type);
        break;
      case Call::accumulate:
      case Call::add:
        either(MPI_Accumulate, MPI_Raccumulate, in, from.count, from.type, target, at, there.count,
               there.type, op);
        break;
      case Call::get_accumulate:
        either(MPI_Get_accumulate, MPI_Rget_accumulate, in, from.count, from.type, out, into.count,
               into.type, target, at, there.count, there.type, op);
        break;
      case Call::fetch_and_op:
        MPI_Fetch_and_op(in, out, MPI_UINT32_T, target, at, op, window_);
        break;
      case Call::swap:
        MPI_Compare_and_swap(in, &buffers.compared, out, MPI_UINT32_T, target, at, window_);
    }
  }

  /// For an operation that has a request, or is complete here.
  static void finish(Buffers& buffers) {
    MPI_Wait(&buffers.request, MPI_STATUS_IGNORE);
    EXPECT_EQ(buffers.results, buffers.expected);
    std::ranges::fill(buffers.operands, 0xdeadbeef);
  }

  void settle() {
    for (Buffers& buffers : pending_) finish(buffers);
    pending_.clear();
  }

  MPI_Comm comm_;
  int rank_;
  int size_;
  std::minstd_rand random_;
  int half_;
  std::vector<Words> model_;
  Window window_;
  std::deque<Buffers> pending_;
  int epoch_ = 0;
};

class Random : public Flavors {};
FOR_EACH_FLAVOR(Random);

TEST_P(Random, ProgramsAgreeWithTheModel) {
  const char* wanted = std::getenv("TW_SEEDS");
  for (int round = 0; round < (wanted != nullptr ? std::atoi(wanted) : 1); ++round) {
    const int seed = 1 + 4 * round + static_cast<int>(GetParam());
    SCOPED_TRACE("seed " + std::to_string(seed));
    Program(GetParam(), comm, rank, size, seed).run(is_small() ? 12 : 24);
  }
}

class RefusedMidway : public Flavors {};
INSTANTIATE_TEST_SUITE_P(, RefusedMidway, testing::Values(Flavor::create));

TEST_P(RefusedMidway, AProgramGoesOnWithoutCrossMemoryCalls) {
  Program program(GetParam(), comm, rank, size, 99);
  for (int refused = 0; refused <= size; ++refused) {
    program.run(6);
    if (rank == refused) refuse_cross_memory_calls();
  }
}

}  // namespace
