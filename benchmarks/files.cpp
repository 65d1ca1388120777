// Reads and writes of a temporary file that already has its size, and so stays in the page cache.
#include <fcntl.h>
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "benchmark.hpp"

namespace bench {
namespace {

using FileWord = std::uint64_t;

/// A rank's part of a file. All numbers count words.
struct FilePart {
  std::size_t file_words;
  std::size_t words;
  MPI_Datatype filetype;
  std::function<std::size_t(std::size_t)> place_of;
};

FilePart whole_file(const Setup& setup) {
  const std::size_t words = setup.size / sizeof(FileWord);
  return {words, words, MPI_UINT64_T, std::identity{}};
}

FilePart interleaved_pieces(const Setup& setup) {
  constexpr int piece = 64 / sizeof(FileWord);
  const int all = piece * setup.ranks;
  const int start = piece * setup.rank;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_subarray(1, &all, &piece, &start, MPI_ORDER_C, MPI_UINT64_T, &type);
  const std::size_t pieces = setup.size / 64;
  return {pieces * all, pieces * piece, type,
          [=](std::size_t i) { return i / piece * all + start + i % piece; }};
}

/// In Fortran's order, so that even two ranks divide every row.
FilePart block_of_cube(const Setup& setup) {
  using Three = std::array<int, 3>;
  Three grid{};
  MPI_Dims_create(setup.ranks, 3, grid.data());
  const int side = std::max(setup.size, grid[0]);
  const Three sides{side, side, side};
  Three starts{};
  Three lengths{};
  for (int axis = 0, rest = setup.rank; axis < 3; rest /= grid[axis++]) {
    starts[axis] = side * (rest % grid[axis]) / grid[axis];
    lengths[axis] = side * (rest % grid[axis] + 1) / grid[axis] - starts[axis];
  }
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_create_subarray(3, sides.data(), lengths.data(), starts.data(), MPI_ORDER_FORTRAN,
                           MPI_UINT64_T, &type);
  const auto place_of = [=](std::size_t i) {
    const std::size_t row = i / lengths[0];
    return ((starts[2] + row / lengths[1]) * side + starts[1] + row % lengths[1]) * side +
           starts[0] + i % lengths[0];
  };
  return {std::size_t{1} * side * side * side,
          std::size_t{1} * lengths[0] * lengths[1] * lengths[2], type, place_of};
}

enum class Way { posix, independent, collective };

/// Only rank 0 takes part, unless the calls are collective.
class FileKernel final : public Kernel {
 public:
  FileKernel(const Setup& setup, FilePart part, Way way, bool writes)
      : setup_(setup), part_(std::move(part)), way_(way), writes_(writes), data_(part_.words) {
    const char* directory = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
    std::array<char, 4096> path{};
    std::snprintf(path.data(), path.size(), "%s/tagwire-bench-XXXXXX",
                  directory != nullptr ? directory : "/tmp");
    if (setup.rank == 0) create(path.data());
    MPI_Bcast(path.data(), path.size(), MPI_CHAR, 0, MPI_COMM_WORLD);
    if (setup.rank != 0) require((fd_ = open(path.data(), O_RDWR)) >= 0);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_Info without_sync = MPI_INFO_NULL;
    MPI_Info_create(&without_sync);
    MPI_Info_set(without_sync, "sync_on_close", "false");
    MPI_File_open(MPI_COMM_WORLD, path.data(), MPI_MODE_RDWR, without_sync, &file_);
    MPI_Info_free(&without_sync);
    MPI_Barrier(MPI_COMM_WORLD);
    if (setup.rank == 0) unlink(path.data());  // Now, in case the job is killed.
    if (way != Way::collective) return;
    MPI_Type_commit(&part_.filetype);
    MPI_File_set_view(file_, 0, MPI_UINT64_T, part_.filetype, "native", MPI_INFO_NULL);
    MPI_Type_free(&part_.filetype);
  }
  FileKernel(const FileKernel&) = delete;
  FileKernel& operator=(const FileKernel&) = delete;
  ~FileKernel() override {
    close(fd_);
    MPI_File_close(&file_);
  }

  [[nodiscard]] bool takes_part() const override {
    return way_ == Way::collective || setup_.rank == 0;
  }
  [[nodiscard]] std::int64_t damaged() const override { return damaged_; }

  void step() override {
    if (!setup_.validate) return transfer();
    version_ += writes_ ? 1 : 0;
    for (std::size_t i = 0; i < data_.size(); ++i)
      data_[i] = writes_ ? word_at(part_.place_of(i)) : 0;
    transfer();
    if (writes_) read_back();
    bool right = true;
    for (std::size_t i = 0; i < data_.size(); ++i) right &= data_[i] == word_at(part_.place_of(i));
    if (!right) ++damaged_;
  }

 private:
  static void require(bool done) {
    if (done) return;
    std::perror("tagwire-bench: a file in TMPDIR, which all ranks must share");
    MPI_Abort(MPI_COMM_WORLD, 1);
  }

  [[nodiscard]] FileWord word_at(std::size_t place) const {
    return (place + 1) * 0x9e3779b97f4a7c15 + version_;
  }

  void posix_transfer(bool writes, std::span<FileWord> words) const {
    for (std::size_t done = 0; done < words.size_bytes();) {
      std::byte* rest = std::as_writable_bytes(words).data() + done;
      const std::size_t left = words.size_bytes() - done;
      const auto offset = static_cast<off_t>(done);
      const ssize_t moved =
          writes ? pwrite(fd_, rest, left, offset) : pread(fd_, rest, left, offset);
      require(moved > 0);
      done += moved;
    }
  }

  void create(char* path) {
    require((fd_ = mkstemp(path)) >= 0);
    std::vector<FileWord> all(part_.file_words);
    for (std::size_t place = 0; place < all.size(); ++place) all[place] = word_at(place);
    posix_transfer(true, all);
  }

  void transfer() {
    if (way_ == Way::posix) return posix_transfer(writes_, data_);
    const bool all = way_ == Way::collective;
    const auto count = static_cast<int>(data_.size());
    if (writes_) {
      (all ? MPI_File_write_at_all : MPI_File_write_at)(file_, 0, data_.data(), count, MPI_UINT64_T,
                                                        MPI_STATUS_IGNORE);
    } else {
      (all ? MPI_File_read_at_all : MPI_File_read_at)(file_, 0, data_.data(), count, MPI_UINT64_T,
                                                      MPI_STATUS_IGNORE);
    }
  }

  /// Past MPI, whose reads could make the same mistake as its writes.
  void read_back() {
    std::vector<FileWord> all(part_.file_words);
    if (way_ == Way::collective) MPI_Barrier(MPI_COMM_WORLD);
    posix_transfer(false, all);
    if (way_ == Way::collective) MPI_Barrier(MPI_COMM_WORLD);
    for (std::size_t i = 0; i < data_.size(); ++i) data_[i] = all[part_.place_of(i)];
  }

  Setup setup_;
  FilePart part_;
  Way way_;
  bool writes_;
  std::vector<FileWord> data_;
  int fd_ = -1;
  MPI_File file_ = MPI_FILE_NULL;
  FileWord version_ = 0;
  std::int64_t damaged_ = 0;
};

template <auto part_of, Way way, bool writes>
std::unique_ptr<Kernel> prepare_file(const Setup& setup) {
  return std::make_unique<FileKernel>(setup, part_of(setup), way, writes);
}

}  // namespace

std::vector<Benchmark> file_benchmarks() {
  const auto row = [](auto name, auto title, auto* kernel, Axis axis = Axis::bytes) {
    constexpr Metric call{"us", "Call (us)", step_time};
    Benchmark made{name, title, axis, Ranks::any, few, fewest, {call}, kernel};
    made.uses_files = true;
    return made;
  };
  return {
      row("pwrite", "Bare pwrite", prepare_file<whole_file, Way::posix, true>),
      row("pread", "Bare pread", prepare_file<whole_file, Way::posix, false>),
      row("file-write", "Contiguous Write", prepare_file<whole_file, Way::independent, true>),
      row("file-read", "Contiguous Read", prepare_file<whole_file, Way::independent, false>),
      row("interleaved-write", "Collective Write of 64-Byte Pieces",
          prepare_file<interleaved_pieces, Way::collective, true>),
      row("interleaved-read", "Collective Read of 64-Byte Pieces",
          prepare_file<interleaved_pieces, Way::collective, false>),
      row("array-write", "Collective Write of a 3-D Array",
          prepare_file<block_of_cube, Way::collective, true>, Axis::side),
      row("array-read", "Collective Read of a 3-D Array",
          prepare_file<block_of_cube, Way::collective, false>, Axis::side),
  };
}

}  // namespace bench
