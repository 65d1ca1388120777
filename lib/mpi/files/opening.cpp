// Opening, closing and deleting files. All ranks get a file, or none does.
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <bit>
#include <filesystem>

#include "lib/base/number.hpp"
#include "lib/base/standard_descriptors.hpp"
#include "lib/mpi/collectives/algorithms.hpp"
#include "lib/mpi/communicators/comm_creation.hpp"
#include "lib/mpi/environment/error_handler.hpp"
#include "lib/mpi/environment/memory_kinds.hpp"
#include "lib/mpi/files/file.hpp"

namespace tagwire::mpi {
namespace {

/// Without a prefix that chooses one of ROMIO's drivers for POSIX file systems.
std::string path_named(std::string_view name) {
  for (const std::string_view prefix : {"ufs:", "nfs:", "lustre:", "gpfs:", "xfs:", "panfs:"}) {
    if (name.starts_with(prefix)) return std::string{name.substr(prefix.size())};
  }
  return std::string{name};
}

const char* fault_of_amode(int amode) {
  constexpr int access = MPI_MODE_RDONLY | MPI_MODE_RDWR | MPI_MODE_WRONLY;
  constexpr int creation = MPI_MODE_CREATE | MPI_MODE_EXCL;
  constexpr int others =
      MPI_MODE_APPEND | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_SEQUENTIAL | MPI_MODE_UNIQUE_OPEN;
  if ((amode & ~(access | creation | others)) != 0) return "has bits that are no mode of a file";
  if (!std::has_single_bit(static_cast<unsigned>(amode & access)))
    return "must have exactly one of MPI_MODE_RDONLY, MPI_MODE_RDWR and MPI_MODE_WRONLY";
  if ((amode & MPI_MODE_RDONLY) != 0 && (amode & creation) != 0)
    return "has MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL";
  if ((amode & MPI_MODE_RDWR) != 0 && (amode & MPI_MODE_SEQUENTIAL) != 0)
    return "has MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL";
  return nullptr;
}

class FileOpener {
 public:
  FileOpener(FileCall& call, Communicator& parent) : call_(call), parent_(parent) {
    call.open_among(parent, *file_);
  }

  int open(const char* name, int amode, MPI_Info info, MPI_File* handle) {
    check_arguments(name, amode, info, handle);
    call_.agree_on(amode, "amode");
    if (first_ && call_.ok()) open_descriptor();
    const bool created = first_ && call_.ok() && creates_exclusively();
    settle(call_.agree_on_least(offer()));
    if (!first_ && call_.ok()) open_descriptor();
    share_pointer();
    if (!call_.ok()) {
      if (created) unlink(path_.c_str());
      return call_.error();
    }
    const Guard guard;
    Communicator& own = *file_->communicator;
    assign(guard, own.error_handler, call_.communicator().error_handler);
    *handle = files.add(guard, file_.release()).handle;
    own.handle = handle_from<MPI_Comm>(bits_of(*handle));
    return MPI_SUCCESS;
  }

 private:
  /// But for the context, only the first rank's counts.
  struct Offer {
    ContextId context_id;
    FileHints hints;
    std::uint64_t size;
    std::uint64_t block_size;
  };

  [[nodiscard]] bool creates_exclusively() const {
    return file_->has_mode(MPI_MODE_CREATE) && file_->has_mode(MPI_MODE_EXCL);
  }

  void check_arguments(const char* name, int amode, MPI_Info info, const MPI_File* handle) {
    if (!call_.check_pointer(name, "filename")) return;
    file_->name = name;
    file_->amode = amode;
    path_ = path_named(name);
    if (!call_.check_pointer(handle, "fh") || !check_hints(call_, info, info_)) return;
    if (const char* fault = fault_of_amode(amode))
      call_.fail(MPI_ERR_AMODE, "amode {} for '{}' {}", amode, name, fault);
  }

  [[nodiscard]] std::optional<mode_t> wanted_permissions() const {
    const std::string* text = info_.find("file_perm");
    return text != nullptr ? whole_number<mode_t>(*text, 8) : std::nullopt;
  }

  /// Only the first rank creates the file.
  void open_descriptor() {
    File& file = *file_;
    int flags = file.has_mode(MPI_MODE_RDWR)     ? O_RDWR
                : file.has_mode(MPI_MODE_WRONLY) ? O_WRONLY
                                                 : O_RDONLY;
    if (first_ && file.has_mode(MPI_MODE_CREATE))
      flags |= creates_exclusively() ? O_CREAT | O_EXCL : O_CREAT;
    reserve_standard_descriptors();
    file.fd.reset(uninterrupted([&] {
      return ::open(path_.c_str(), flags | O_CLOEXEC | O_NOCTTY,
                    wanted_permissions().value_or(0666));
    }));
    struct stat facts {};
    const bool opened = file.fd && fstat(file.fd.get(), &facts) == 0;
    if (!call_.check_system(!opened ? errno : S_ISDIR(facts.st_mode) ? EISDIR : 0, "open")) return;
    file.regular = S_ISREG(facts.st_mode);
    size_ = facts.st_size;
    block_size_ = facts.st_blksize;
    struct statfs system {};
    file.always_locks = parent_.size() > 1 && !parent_.within_one_node() &&
                        fstatfs(file.fd.get(), &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
    if (!first_ || !file.has_mode(MPI_MODE_DELETE_ON_CLOSE)) return;
    std::error_code error;
    file.path_to_delete = std::filesystem::absolute(path_, error);
    call_.check_system(error.value(), "open");
  }

  [[nodiscard]] Offer offer() const {
    Offer mine{ContextId::offer(), {}, size_, block_size_};
    mine.hints.adopt(info_);
    if (!first_) std::ranges::fill(words_of(mine).subspan(sizeof(ContextId)), std::byte{0xff});
    return mine;
  }

  void settle(const Offer& first) {
    call_.attempt([&] {
      File& file = *file_;
      file.communicator.reset(new Communicator{first.context_id, parent_});
      file.communicator->session = parent_.session;
      if (wanted_permissions()) file.communicator->hints.set("file_perm", *info_.find("file_perm"));
      adopt_asserted_kinds(file.communicator->hints, info_);
      file.block_size = first.block_size;
      file.set_hints(first.hints);
      if (file.has_mode(MPI_MODE_APPEND)) file.pointer = first.size;
    });
  }

  void share_pointer() {
    SharedPointer& pointer = file_->shared_pointer;
    RegionKey key;
    call_.attempt([&] {
      if (first_) key = pointer.create(file_->communicator->queue(), parent_.size() == 1);
    });
    const std::size_t length = call_.agree_on_first(key.size());
    key.resize(call_.ok() ? length : 0);
    const auto broadcast = [&](Schedule& schedule) {
      plan_tree_bcast(schedule, Elements::of_bytes(key.data(), key.size()), 0);
    };
    call_.check_status(run_blocking(parent_, broadcast, call_.lost_rank()));
    call_.attempt([&] {
      pointer.open(file_->communicator->queue(), key);
      std::uint64_t previous = 0;
      if (first_) call_.check_status(pointer.update(AtomicOp::replace, file_->pointer, previous));
    });
    if (call_.agree_on_least(std::uint64_t{pointer.mapped()}) == 0) pointer.note_distant_ranks();
    if (!file_->has_mode(MPI_MODE_SEQUENTIAL) || !call_.ok()) return;
    try {
      pointer.expect_independent_use();
    } catch (const Error& error) {
      warn(error.what());  // The others have their file by now, and ours works without the thread.
    }
  }

  FileCall& call_;
  Communicator& parent_;
  bool first_ = parent_.rank() == 0;
  std::unique_ptr<File> file_ = std::make_unique<File>();
  std::string path_;
  Info info_;
  std::size_t size_ = 0;
  std::size_t block_size_ = 0;
};

}  // namespace

TAGWIRE_MPI(MPI_File_open)
(MPI_Comm comm, const char* filename, int amode, MPI_Info info, MPI_File* fh) {
  FileCall call{__func__};
  if (fh != nullptr) *fh = MPI_FILE_NULL;
  if (!call.enter_without_file()) return call.error();
  Communicator* parent = find_communicator(comm);
  if (parent == nullptr) {
    call.reject_handle(MPI_ERR_COMM, "communicator", bits_of(comm));
    return call.error();
  }
  if (parent->inter()) return call.fail(MPI_ERR_COMM, "an inter-communicator is not allowed here");
  const CommunicatorHold held{parent};
  return FileOpener{call, *parent}.open(filename, amode, info, fh);
}

// The file is gone even after a failure, as its descriptor is. A rank may have written the data of
// others, so all learn of any one's failure.
TAGWIRE_MPI(MPI_File_close)(MPI_File* fh) {
  FileCall call{__func__};
  if (!call.enter_without_file() || !call.check_pointer(fh, "fh") || !call.enter_file(*fh))
    return call.error();
  File& file = call.file();
  const bool deletes = file.has_mode(MPI_MODE_DELETE_ON_CLOSE);
  const bool syncs = file.unsynced && file.hints.sync_on_close != 0 && !deletes;
  int error = syncs ? sync_to_storage(file.fd.get()) : 0;
  if (close(file.fd.release()) != 0 && error == 0 && errno != EINTR) error = errno;
  call.check_system(error, "close");
  call.agree();
  if (deletes) {
    if (file.is_first_rank() && unlink(file.path_to_delete.c_str()) != 0)
      call.check_system(errno, "delete");
    call.agree();
  }
  if (!call.lost_rank().ok()) file.shared_pointer.abandon();
  files.remove(Guard{}, std::exchange(*fh, MPI_FILE_NULL));
  delete &file;
  return call.error();
}

TAGWIRE_MPI(MPI_File_delete)(const char* filename, MPI_Info info) {
  FileCall call{__func__};
  if (Info hints; !call.enter_without_file() || !call.check_pointer(filename, "filename") ||
                  !check_hints(call, info, hints)) {
    return call.error();
  }
  if (unlink(path_named(filename).c_str()) == 0) return MPI_SUCCESS;
  const int error = errno;
  return call.fail(error_class_of_errno(error), "cannot delete '{}': {}", filename,
                   error_text(error));
}

}  // namespace tagwire::mpi
