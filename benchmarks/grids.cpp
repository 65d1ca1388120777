// Work on grids of doubles. A size is the number of points along the side of a cube, or of rows.
#include <mpi.h>

#include "../examples/poisson.h"
#include "benchmark.hpp"
#include "mailbox.hpp"

namespace bench {
namespace {

/// Two ranks swap the face whose points lie furthest apart: each is alone in its row. As in a
/// solver, the face is written before it is sent, and the halo is read.
class Face : public Kernel {
 public:
  explicit Face(const Setup& setup)
      : peer_(1 - setup.rank),
        points_(setup.size * setup.size),
        row_(setup.size + 2),
        cube_(static_cast<std::size_t>(points_) * row_) {}

  void step() final {
    ++steps_;
    double* face = &cube_[1];
    for (long i = 0; i < points_; ++i) face[i * row_] = static_cast<double>(steps_ + i);
    swap(face, cube_.data());
    for (long i = 0; i < points_; ++i) damaged_ += cube_[i * row_] != face[i * row_] ? 1 : 0;
  }
  [[nodiscard]] std::int64_t damaged() const final { return damaged_; }

 protected:
  virtual void swap(const double* face, double* halo) = 0;

  void sendrecv(const double* out, double* in, int count, MPI_Datatype type) const {
    MPI_Sendrecv(out, count, type, peer_, 0, in, count, type, peer_, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  }

  int peer_;
  int points_;
  int row_;

 private:
  std::vector<double> cube_;
  std::int64_t steps_ = 0;
  std::int64_t damaged_ = 0;
};

class TypedFace final : public Face {
 public:
  explicit TypedFace(const Setup& setup) : Face(setup) {
    MPI_Type_vector(points_, 1, row_, MPI_DOUBLE, &type_);
    MPI_Type_commit(&type_);
  }
  ~TypedFace() override { MPI_Type_free(&type_); }

 private:
  void swap(const double* face, double* halo) override { sendrecv(face, halo, 1, type_); }

  MPI_Datatype type_ = MPI_DATATYPE_NULL;
};

class HandPackedFace final : public Face {
 public:
  explicit HandPackedFace(const Setup& setup) : Face(setup), out_(points_), in_(points_) {}

 private:
  void swap(const double* face, double* halo) override {
    for (long i = 0; i < points_; ++i) out_[i] = face[i * row_];
    sendrecv(out_.data(), in_.data(), points_, MPI_DOUBLE);
    for (long i = 0; i < points_; ++i) halo[i * row_] = in_[i];
  }

  std::vector<double> out_;
  std::vector<double> in_;
};

/// Two ranks write, swap and read the left half of each row of a matrix, as a vector type.
class ShortRows final : public Kernel {
 public:
  explicit ShortRows(const Setup& setup)
      : rank_(setup.rank),
        rows_(setup.size),
        outgoing_(sizeof(Row), rows_, true, setup.offsets.send),
        incoming_(sizeof(Row), rows_, true, setup.offsets.receive) {
    MPI_Type_vector(rows_, sent, 2 * sent, MPI_DOUBLE, &type_);
    MPI_Type_commit(&type_);
  }
  ~ShortRows() override { MPI_Type_free(&type_); }

  void step() override {
    const int peer = 1 - rank_;
    auto* out = reinterpret_cast<Row*>(outgoing_.slot(0));
    auto* in = reinterpret_cast<Row*>(incoming_.slot(0));
    const int rows = rows_;
    std::uint64_t word = seed_of(++steps_, rank_, 0);
    for (int row = 0; row < rows; ++row, word += sent) {
      for (int i = 0; i < sent; ++i) out[row][i] = word + i;
    }
    MPI_Sendrecv(out, 1, type_, peer, 0, in, 1, type_, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    std::uint64_t difference = 0;
    word = seed_of(steps_, peer, 0);
    for (int row = 0; row < rows; ++row, word += sent) {
      for (int i = 0; i < sent; ++i) difference |= in[row][i] ^ (word + i);
    }
    if (difference != 0) ++damaged_;
  }
  [[nodiscard]] std::int64_t damaged() const override { return damaged_; }

 private:
  static constexpr int sent = 4;  ///< Doubles of each row.
  using Row = std::uint64_t[2 * sent];

  int rank_;
  int rows_;
  Mailbox outgoing_;
  Mailbox incoming_;
  MPI_Datatype type_ = MPI_DATATYPE_NULL;
  std::uint64_t steps_ = 0;
  std::int64_t damaged_ = 0;
};

/// A step is a whole solve. The grid is widened if it has fewer planes than there are ranks.
class Solver final : public Kernel {
 public:
  explicit Solver(const Setup& setup) {
    for (int side = setup.size; grid_open(&grid_, side) == 0;) ++side;
  }
  ~Solver() override { grid_close(&grid_); }

  void step() override { solve(&grid_); }
  [[nodiscard]] std::int64_t damaged() const override { return wrong_points(&grid_); }

 private:
  Grid grid_{};
};

}  // namespace

std::vector<Benchmark> grid_benchmarks() {
  constexpr Metric exchange{"us", "Exchange (us)", step_time};
  // clang-format off
  return {
      {"face", "Strided Face", Axis::side, Ranks::two, few, few, {exchange}, prepare<TypedFace>},
      {"face-by-hand", "Strided Face, Packed by Hand", Axis::side, Ranks::two, few, few,
       {exchange}, prepare<HandPackedFace>},
      {"touched-vector", "Vector of Short Rows", Axis::rows, Ranks::two, some, few, {exchange},
       prepare<ShortRows>, alignof(double), true},
      {"solver", "Conjugate Gradients", Axis::side, Ranks::several, fewest, fewest,
       {{"us", "Solve (us)", step_time}}, prepare<Solver>},
  };
  // clang-format on
}

}  // namespace bench
