// The calls that read and write. Each has finished its transfer when it returns, whatever its form.
#include <numeric>

#include "lib/mpi/datatypes/any_memory.hpp"
#include "lib/mpi/envelope.hpp"
#include "lib/mpi/files/datarep.hpp"
#include "lib/mpi/files/transfers.hpp"
#include "lib/mpi/p2p/request_state.hpp"

namespace tagwire::mpi {
namespace {

enum class Positioning : std::uint8_t { at_offset, individual, shared, in_rank_order };

struct AccessForm {
  /// Tells the split collectives apart.
  [[nodiscard]] int kind() const {
    return static_cast<int>(positioning) * 2 + static_cast<int>(direction);
  }

  Direction direction;
  Positioning positioning;
  bool collective;
};

struct AccessArguments {
  MPI_File handle;
  MPI_Offset offset;
  const void* buffer;
  MPI_Count count;
  MPI_Datatype datatype;
};

/// A rank whose call has failed still takes part in a collective one, and brings nothing.
/// The way to the system call is inline, since each return after one is mispredicted.
class FileAccess {
 public:
  FileAccess(FileCall& call, const AccessForm& form) : call_(call), form_(form) {}

  /// Returns the bytes of memory that were transferred.
  [[gnu::always_inline]] std::size_t run(const AccessArguments& given) {
    if (!call_.ok() || !check(given)) bring_nothing();
    if (gpu::driver != nullptr && on_gpu(data_)) [[unlikely]]
      return run_on_mirror(given.offset);
    return locate_and_transfer(given.offset);
  }

 private:
  [[nodiscard]] bool writes() const { return form_.direction == Direction::write; }

  /// The mirror is packed, unless a conversion needs the type.
  [[gnu::noinline]] std::size_t run_on_mirror(std::uint64_t offset) {
    const Elements given = data_;
    std::optional<HostMirror> mirror;
    call_.attempt([&] {
      data_ = mirror.emplace(converter_ ? given : Elements::of_bytes(nullptr, given.bytes())).data;
      if (writes()) call_.check_status(copy_any(given, data_));
    });
    if (!call_.ok()) bring_nothing();
    const std::size_t bytes = locate_and_transfer(offset);
    if (writes() || bytes == 0) return bytes;
    const Status stored = copy_any(data_, given, bytes);
    call_.check_status(stored);
    return stored.ok() ? bytes : 0;
  }

  [[gnu::always_inline]] std::size_t locate_and_transfer(std::uint64_t offset) {
    if (!locate(offset)) bring_nothing();
    std::optional<Moved> moved;
    if (form_.collective && form_.positioning != Positioning::in_rank_order)
      moved = transfer_collectively(call_, form_.direction, position_, data_);
    if (!moved) moved = transfer_alone();
    if (moved->error != 0) call_.check_system(moved->error, writes() ? "write" : "read");
    return moved->bytes;
  }

  void bring_nothing() {
    data_ = Elements::of_bytes(nullptr, 0);
    position_ = bytes_ = 0;
  }

  bool check(const AccessArguments& given) {
    if (!call_.check_elements(given.buffer, given.count, given.datatype, data_) ||
        !call_.check_allows(form_.direction) ||
        (form_.positioning < Positioning::shared && !call_.check_seekable())) {
      return false;
    }
    if (given.offset < 0) return call_.reject(MPI_ERR_ARG, "offset {} is negative", given.offset);
    bytes_ = data_.bytes();
    if (file_.datarep != nullptr) {
      converter_.emplace(call_, *file_.datarep);
      const __uint128_t bytes = __uint128_t{data_.count()} * converter_->size_in_file(data_.type());
      bytes_ = std::min<__uint128_t>(bytes, INT64_MAX);
    }
    if (!call_.ok()) return false;
    if (file_.view.capacity() == 0 && !writes()) bring_nothing();
    return file_.etype_size == 1 || bytes_ % file_.etype_size == 0 ||
           call_.reject(MPI_ERR_TYPE, "{} bytes are no whole number of the etype's {} in '{}'",
                        bytes_, file_.etype_size, file_.name.c_str());
  }

  [[nodiscard]] std::uint64_t etypes() const { return bytes_ / file_.etype_size; }

  /// Finds the position, and moves the pointer by all that was asked for.
  bool locate(std::uint64_t offset) {
    switch (form_.positioning) {
      case Positioning::at_offset: break;
      case Positioning::individual: offset = file_.pointer.fetch_add(etypes()); break;
      case Positioning::shared:
        call_.attempt([&] { file_.shared_pointer.expect_independent_use(); });
        if (call_.ok()) advance_shared(etypes(), offset);
        break;
      case Positioning::in_rank_order: offset = take_turn(); break;
    }
    if (!call_.ok() || bytes_ == 0) return false;
    position_ = offset * file_.etype_size;
    if (__uint128_t{offset} * file_.etype_size + bytes_ <= file_.view.capacity()) return true;
    if (form_.positioning == Positioning::individual) file_.pointer -= etypes();
    return call_.reject(MPI_ERR_ARG, "the view of '{}' has no room for {} bytes at offset {}",
                        file_.name.c_str(), bytes_, offset);
  }

  void advance_shared(std::uint64_t by, std::uint64_t& previous) {
    call_.check_status(file_.shared_pointer.update(AtomicOp::sum, by, previous));
  }

  std::uint64_t take_turn() {
    const std::vector<std::uint64_t> all = call_.gather(etypes());
    std::uint64_t start = 0;
    if (file_.is_first_rank() && call_.lost_rank().ok())
      advance_shared(std::reduce(all.begin(), all.end()), start);
    start = call_.gather(start).front();
    return std::reduce(all.begin(), all.begin() + file_.communicator->rank(), start);
  }

  [[gnu::always_inline]] Moved transfer_alone() {
    if (bytes_ == 0 || !call_.ok()) return {};
    return file_.atomic || file_.always_locks ? lock_and_transfer() : convert_and_transfer();
  }

  [[gnu::noinline]] Moved lock_and_transfer() {
    const View& view = file_.view;
    const bool ascends = view.ascends_until(position_ + bytes_);
    const std::size_t low = ascends ? view.offset_of(position_) : 0;
    const std::size_t high = ascends ? view.offset_of(position_ + bytes_ - 1) + 1 : INT64_MAX;
    const std::lock_guard threads{file_.locking};
    const RangeLock lock{true, file_.fd.get(), form_.direction, low, high - low};
    return call_.check_system(lock.error(), "lock") ? convert_and_transfer() : Moved{};
  }

  [[gnu::always_inline]] Moved convert_and_transfer() {
    const Moved moved = converter_
                            ? converter_->transfer(form_.direction, position_, data_)
                            : transfer_through_view(file_, form_.direction, position_, data_);
    if (writes()) file_.unsynced.store(true, std::memory_order_release);
    return moved;
  }

  FileCall& call_;
  File& file_ = call_.file();
  AccessForm form_;
  Elements data_;
  std::optional<Converter> converter_;
  std::size_t position_ = 0;
  std::size_t bytes_ = 0;  ///< In the file.
};

Status status_of_access(std::size_t bytes) { return {.tag = empty_status.tag, .length = bytes}; }

class FinishedAccess final : public Task {
 public:
  explicit FinishedAccess(std::size_t bytes) : bytes_(bytes) {}

  bool start(Call& /*call*/) override { return true; }
  [[nodiscard]] bool done() const override { return true; }
  [[nodiscard]] Status status() const override { return status_of_access(bytes_); }

 private:
  std::size_t bytes_;
};

int access_file(FileCall call, AccessForm form, const AccessArguments& given, MPI_Status* status) {
  if (call.enter_file(given.handle))
    describe_in(status, status_of_access(FileAccess{call, form}.run(given)));
  return call.error();
}

// It must not wait for other ranks, so even a collective one is independent.
int start_access(FileCall call, AccessForm form, const AccessArguments& given,
                 MPI_Request* request) {
  if (request != nullptr) *request = MPI_REQUEST_NULL;
  if (!call.enter_file(given.handle) || !call.check_pointer(request, "request"))
    return call.error();
  form.collective = false;
  const std::size_t bytes = FileAccess{call, form}.run(given);
  if (!call.ok()) return call.error();
  return start_task(call, std::make_unique<FinishedAccess>(bytes), request);
}

// After a failure the program may end the access, or not.
int begin_split(FileCall call, AccessForm form, const AccessArguments& given) {
  if (!call.enter_file(given.handle)) return call.error();
  File& file = call.file();
  const bool busy = file.split && file.split->error_class == MPI_SUCCESS;
  if (busy) call.fail(MPI_ERR_IO, "an earlier split collective on '{}' has not ended", file.name);
  const std::size_t bytes = FileAccess{call, form}.run(given);
  if (!busy) file.split = {form.kind(), bytes, call.error()};
  return call.error();
}

int end_split(FileCall call, AccessForm form, MPI_File handle, MPI_Status* status) {
  if (!call.enter_file(handle)) return call.error();
  File& file = call.file();
  if (!file.split || file.split->kind != form.kind())
    return call.fail(MPI_ERR_IO, "no such split collective has begun on '{}'", file.name);
  const File::Split ended = *file.split;
  file.split.reset();
  describe_in(status, status_of_access(ended.bytes));
  if (ended.error_class == MPI_SUCCESS) return MPI_SUCCESS;
  return call.fail(ended.error_class, "the access to '{}' failed when it began", file.name);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.
// A positioning's parameter, and the offset that it gives.
#define FILE_PARAMETER_at_offset MPI_Offset offset,
#define FILE_PARAMETER_individual
#define FILE_PARAMETER_shared
#define FILE_PARAMETER_in_rank_order
#define FILE_OFFSET_at_offset offset
#define FILE_OFFSET_individual 0
#define FILE_OFFSET_shared 0
#define FILE_OFFSET_in_rank_order 0

/// The arguments after `collective` are the function's last parameter, which is called `last`.
#define DEFINE_FILE_ACCESS(name, Count, run, verb, Buffer, how, collective, ...)    \
  TAGWIRE_MPI(name)                                                                 \
  (MPI_File fh, FILE_PARAMETER_##how Buffer buf, Count count,                       \
   MPI_Datatype type __VA_OPT__(, __VA_ARGS__ last)) {                              \
    return run(FileCall{__func__}, {Direction::verb, Positioning::how, collective}, \
               {fh, FILE_OFFSET_##how, buf, count, type} __VA_OPT__(, last));       \
  }
#define DEFINE_FILE_BLOCKING(suffix, verb, ...)                                                    \
  TAGWIRE_BOTH_COUNTS(DEFINE_FILE_ACCESS, MPI_File_##verb##suffix, access_file, verb, __VA_ARGS__, \
                      MPI_Status*)
#define DEFINE_FILE_BOTH_WAYS(suffix, verb, ...)                                        \
  DEFINE_FILE_BLOCKING(suffix, verb, __VA_ARGS__)                                       \
  TAGWIRE_BOTH_COUNTS(DEFINE_FILE_ACCESS, MPI_File_i##verb##suffix, start_access, verb, \
                      __VA_ARGS__, MPI_Request*)
#define DEFINE_FILE_SPLIT(suffix, verb, Buffer, how)                                             \
  TAGWIRE_BOTH_COUNTS(DEFINE_FILE_ACCESS, MPI_File_##verb##suffix##_begin, begin_split, verb,    \
                      Buffer, how, true)                                                         \
  TAGWIRE_MPI(MPI_File_##verb##suffix##_end)(MPI_File fh, Buffer, MPI_Status * status) {         \
    return end_split(FileCall{__func__}, {Direction::verb, Positioning::how, true}, fh, status); \
  }
#define DEFINE_FILE_ACCESSES(verb, Buffer)                          \
  DEFINE_FILE_BOTH_WAYS(_at, verb, Buffer, at_offset, false)        \
  DEFINE_FILE_BOTH_WAYS(_at_all, verb, Buffer, at_offset, true)     \
  DEFINE_FILE_BOTH_WAYS(, verb, Buffer, individual, false)          \
  DEFINE_FILE_BOTH_WAYS(_all, verb, Buffer, individual, true)       \
  DEFINE_FILE_BOTH_WAYS(_shared, verb, Buffer, shared, false)       \
  DEFINE_FILE_BLOCKING(_ordered, verb, Buffer, in_rank_order, true) \
  DEFINE_FILE_SPLIT(_at_all, verb, Buffer, at_offset)               \
  DEFINE_FILE_SPLIT(_all, verb, Buffer, individual)                 \
  DEFINE_FILE_SPLIT(_ordered, verb, Buffer, in_rank_order)
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_FILE_ACCESSES(read, void*)
DEFINE_FILE_ACCESSES(write, const void*)

}  // namespace tagwire::mpi
