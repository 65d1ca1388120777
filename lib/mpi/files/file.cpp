// What all calls on files share, and their hints.
#include "lib/mpi/files/file.hpp"

#include <algorithm>

#include "lib/base/number.hpp"
#include "lib/mpi/environment/memory_kinds.hpp"

namespace tagwire::mpi {
namespace {

/// Holds the error handler of MPI_FILE_NULL, and never carries a message.
Communicator& null_file() {
  static Communicator* const holder = [] {
    auto* made = new Communicator{self->context_id(), *self};
    made->handle = handle_from<MPI_Comm>(bits_of(MPI_FILE_NULL));
    made->error_handler = MPI_ERRORS_RETURN;
    return made;
  }();
  return *holder;
}

Communicator& handler_holder(MPI_File handle) {
  File* const* found = files.find(handle);
  return found != nullptr ? *(*found)->communicator : null_file();
}

/// The first rank of each node, then the second of each, and so on. Zero asks for one on each node,
/// but for at least 16.
Ranks choose_aggregators(const NodeLayout& nodes, std::size_t wanted) {
  if (wanted == 0) wanted = std::max(nodes.count(), 16);
  const auto count = static_cast<int>(std::min<std::size_t>(wanted, nodes.size()));
  if (count <= nodes.count()) return nodes.firsts().slice(0, count);
  Ranks::Builder chosen;
  for (int place = 0; chosen.size() < count; ++place) {
    for (int node = 0; node < nodes.count() && chosen.size() < count; ++node) {
      if (place < nodes.size_of(node)) chosen.add(nodes.rank_at(node, place));
    }
  }
  return chosen.finish();
}

}  // namespace

void FileHints::adopt(const Info& info) {
  for (const auto& [key, value] : info.entries) {
    const std::uint64_t number = whole_number<std::uint64_t>(value).value_or(0);
    const bool truth = value == "true" || value == "false";
    if (key == "cb_buffer_size" && number > 0) cb_buffer_size = std::min(number, 1UL << 30);
    if (key == "cb_nodes" && number > 0) cb_nodes = number;
    if (key == "collective_buffering" && truth) collective_buffering = value == "true" ? 1 : 0;
    if (key == "sync_on_close" && truth) sync_on_close = value == "true" ? 1 : 0;
  }
}

void File::set_hints(const FileHints& agreed) {
  if (aggregators.empty() || agreed.cb_nodes != hints.cb_nodes)
    aggregators = choose_aggregators(communicator->layout(), agreed.cb_nodes);
  hints = agreed;
  if (hints.cb_buffer_size == 0)
    hints.cb_buffer_size = std::clamp(block_size, 1UL << 20, 16UL << 20);
}

bool enter_file_or_null(Call& call, MPI_File handle) {
  if (!call.enter()) return false;
  call.set_communicator(&handler_holder(handle));
  return handle == MPI_FILE_NULL || files.find(handle) != nullptr ||
         call.reject_handle(MPI_ERR_FILE, "file", bits_of(handle));
}

int report_no_memory(const char* function, MPI_File file) {
  return report_no_memory(function, runtime.running ? &handler_holder(file) : nullptr);
}

bool FileCall::enter_without_file() { return enter_file_or_null(*this, MPI_FILE_NULL); }

bool FileCall::enter_file(MPI_File handle) {
  File* const* found = files.find(handle);
  if (found == nullptr || !runtime.running)
    return enter_without_file() && reject_handle(MPI_ERR_FILE, "file", bits_of(handle));
  file_ = *found;
  ranks_ = file_->communicator.get();
  set_communicator(ranks_);
  return true;
}

bool FileCall::check_system(int system_error, const char* action) {
  if (system_error == 0 || !ok()) return ok();
  system_error_ = system_error;
  return reject(error_class_of_errno(system_error), "cannot {} '{}': {}", action,
                file_->name.c_str(), error_text(system_error).c_str());
}

bool FileCall::check_status(const Status& status) {
  if (status.ok() || !ok()) return ok();
  return reject(error_class_of(status.error), "'{}': {}", file_->name.c_str(),
                ranks_->queue().explain(status).c_str());
}

bool FileCall::check_allows(Direction direction) {
  if (direction == Direction::write) {
    return !file_->has_mode(MPI_MODE_RDONLY) ||
           reject(MPI_ERR_READ_ONLY, "'{}' was opened with MPI_MODE_RDONLY", file_->name.c_str());
  }
  return !file_->has_mode(MPI_MODE_WRONLY) ||
         reject(MPI_ERR_ACCESS, "'{}' was opened with MPI_MODE_WRONLY", file_->name.c_str());
}

bool FileCall::check_seekable() {
  return !file_->has_mode(MPI_MODE_SEQUENTIAL) ||
         reject(MPI_ERR_UNSUPPORTED_OPERATION, "'{}' was opened with MPI_MODE_SEQUENTIAL",
                file_->name.c_str());
}

void FileCall::gather_bytes(Bytes mine, MutableBytes all) {
  lost_rank_ = allgather(*ranks_, mine, all, lost_rank_);
  check_status(lost_rank_);
}

std::uint64_t FileCall::verdict() const {
  if (ok()) return abstention;
  return static_cast<std::uint64_t>(ranks_->rank()) << 40 |
         static_cast<std::uint64_t>(error()) << 16 | static_cast<std::uint16_t>(system_error_);
}

void FileCall::heed(std::uint64_t verdict) {
  if (verdict == abstention) return;
  system_error_ = static_cast<std::uint16_t>(verdict);
  fail(static_cast<int>(verdict >> 16 & 0xffffff), "the call failed for '{}' on rank {}{}",
       file_->name, verdict >> 40, system_error_ != 0 ? ": " + error_text(system_error_) : "");
}

bool FileCall::agree_on(std::int64_t value, const char* argument) {
  const bool as_first = agree_on_first(value) == value;
  const std::uint64_t other =
      agree_on_least(as_first ? abstention : static_cast<std::uint64_t>(ranks_->rank()));
  if (!ok() || other == abstention) return ok();
  return reject(MPI_ERR_NOT_SAME, "rank {} gave another {} for '{}'", as_first ? other : 0,
                argument, file_->name.c_str());
}

TAGWIRE_MPI(MPI_File_set_info)(MPI_File fh, MPI_Info info) {
  FileCall call{__func__};
  if (!call.enter_file(fh)) return call.error();
  FileHints hints = call.file().hints;
  if (Info given; check_hints(call, info, given)) {
    hints.adopt(given);
    adopt_asserted_kinds(call.file().communicator->hints, given);
  }
  hints = call.agree_on_first(hints);
  if (call.ok()) call.file().set_hints(hints);
  return call.error();
}

TAGWIRE_MPI(MPI_File_get_info)(MPI_File fh, MPI_Info* info_used) {
  FileCall call{__func__};
  if (!call.enter_file(fh)) return call.error();
  const File& file = call.file();
  Info info = with_memory_kinds(file.communicator->hints, file.communicator->session);
  if (file.name.size() < MPI_MAX_INFO_VAL) info.set("filename", file.name);
  info.set("cb_buffer_size", std::to_string(file.hints.cb_buffer_size));
  info.set("cb_nodes", std::to_string(file.aggregators.size()));
  info.set("collective_buffering", file.hints.collective_buffering != 0 ? "true" : "false");
  info.set("sync_on_close", file.hints.sync_on_close != 0 ? "true" : "false");
  return give_info(call, std::move(info), info_used);
}

}  // namespace tagwire::mpi
