// An open file, and a call on one.
#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>
#include <optional>

#include "lib/base/system.hpp"
#include "lib/mpi/call.hpp"
#include "lib/mpi/collectives/collectives.hpp"
#include "lib/mpi/files/descriptor.hpp"
#include "lib/mpi/files/shared_pointer.hpp"
#include "lib/mpi/files/view.hpp"

namespace tagwire::mpi {

struct Datarep;

/// The first rank's hold for all.
struct FileHints {
  /// Takes those of `info` that have usable values.
  void adopt(const Info& info);

  std::uint64_t cb_buffer_size = 0;  ///< For these two, zero leaves the choice to us.
  std::uint64_t cb_nodes = 0;
  std::uint32_t collective_buffering = 1;
  std::uint32_t sync_on_close = 1;
};

struct File {
  /// A split collective between its two calls.
  struct Split {
    int kind;
    std::size_t bytes;
    int error_class;
  };

  [[nodiscard]] bool has_mode(int mode) const { return (amode & mode) != 0; }
  [[nodiscard]] bool is_first_rank() const { return communicator->rank() == 0; }
  /// Also chooses the aggregators.
  void set_hints(const FileHints& agreed);

  /// Has the file's handle and error handler, and carries its messages.
  CommunicatorReference communicator;
  std::string name;            ///< As the program gave it.
  std::string path_to_delete;  ///< Absolute, since the working directory may change.
  int amode = 0;
  Fd fd;
  bool regular = false;
  std::size_t block_size = 0;  ///< What the first rank's file system prefers to transfer.
  /// On NFS only locks keep the caches of several nodes coherent.
  bool always_locks = false;
  std::atomic<bool> unsynced = false;

  FileHints hints;
  Ranks aggregators;
  std::uint32_t collective_accesses = 0;

  // What MPI_File_set_view was given, and what follows from it.
  MPI_Offset displacement = 0;
  TypeHold etype{find_predefined(MPI_BYTE)};
  TypeHold filetype = etype;
  std::string datarep_name = "native";
  const Datarep* datarep = nullptr;  ///< Null if nothing is converted.
  std::size_t etype_size = 1;        ///< In the file.
  View view;
  bool any_view_has_gaps = false;

  /// Both count etypes.
  std::atomic<std::uint64_t> pointer = 0;
  SharedPointer shared_pointer;

  bool atomic = false;
  std::mutex locking;  ///< Held with each RangeLock.
  std::optional<Split> split;
};

inline constinit HandleTable<MPI_File, File*> files;

/// Only a call's first failure is raised. A collective call runs all of its collectives even after
/// one, so that no rank is left waiting.
class FileCall : public Call {
 public:
  using Call::Call;

  /// For a call that has no file, whose errors go to the handler of MPI_FILE_NULL.
  [[nodiscard]] bool enter_without_file();
  [[nodiscard]] bool enter_file(MPI_File handle);
  /// For a file that has no communicator yet.
  void open_among(Communicator& ranks, File& file) { ranks_ = &ranks, file_ = &file; }

  [[nodiscard]] File& file() const { return *file_; }
  [[nodiscard]] bool ok() const { return error() == MPI_SUCCESS; }

  /// Checks the errno of what was to `action` the file.
  bool check_system(int system_error, const char* action);
  bool check_status(const Status& status);
  bool check_allows(Direction direction);
  bool check_seekable();

  /// Runs a step that may throw, unless the call has failed.
  template <class Step>
  void attempt(const Step& step) {
    try {
      if (ok()) step();
    } catch (const Error& error) {
      fail(error_class_of(error.code()), "'{}': {}", file_->name, error.what());
    } catch (const std::bad_alloc&) {
      fail(MPI_ERR_NO_MEM, "there is not enough memory for '{}'", file_->name);
    }
  }

  /// Each rank's value. They mean nothing if a rank is lost, which fails the call.
  template <class Value>
  std::vector<Value> gather(const Value& mine) {
    std::vector<Value> all(ranks_->size());
    gather_bytes(bytes_of(mine), std::as_writable_bytes(std::span{all}));
    return all;
  }
  [[nodiscard]] const Status& lost_rank() const { return lost_rank_; }

  /// The least of each word of the ranks' values. The call fails if it has failed on any rank, and
  /// the result then means nothing.
  template <class Value>
  Value agree_on_least(const Value& mine) {
    struct {
      std::uint64_t verdict;
      Value value;
    } vote{verdict(), mine};
    lost_rank_ = find_least(*ranks_, words_of(vote), lost_rank_);
    if (check_status(lost_rank_)) heed(vote.verdict);
    return vote.value;
  }
  /// The same, but gives the first rank's value.
  template <class Value>
  Value agree_on_first(Value mine) {
    if (ranks_->rank() != 0) std::ranges::fill(words_of(mine), std::byte{0xff});
    return agree_on_least(mine);
  }
  bool agree() { return agree_on_least(abstention), ok(); }
  /// Also fails unless all ranks have the same value, which is of `argument`.
  bool agree_on(std::int64_t value, const char* argument);
  void gather_bytes(Bytes mine, MutableBytes all);

 private:
  /// This rank's failure in one word, so that the first rank's is the least.
  [[nodiscard]] std::uint64_t verdict() const;
  void heed(std::uint64_t verdict);

  File* file_ = nullptr;
  Communicator* ranks_ = nullptr;
  int system_error_ = 0;
  Status lost_rank_;
};

/// For the calls on error handlers, which also take MPI_FILE_NULL. False as for Call's checks.
[[nodiscard]] bool enter_file_or_null(Call& call, MPI_File handle);

}  // namespace tagwire::mpi
