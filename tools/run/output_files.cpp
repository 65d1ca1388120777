#include "tools/run/output_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>

namespace tagwire::run {
namespace {

/// Then files are closed and opened again as needed, so that no job runs out of descriptors.
constexpr std::size_t most_open_files = 512;

}  // namespace

OutputFiles::OutputFiles(std::filesystem::path directory, Rank ranks)
    : directory_(std::move(directory)), digits_(std::to_string(ranks).size()) {
  for (Rank rank = 0; rank < ranks; ++rank) {
    for (const Stream stream : both_streams) {
      const std::filesystem::path path = path_of(rank, stream);
      std::error_code error;
      std::filesystem::create_directories(path.parent_path(), error);
      const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
      if (file) continue;
      if (error) errno = error.value();
      throw_system_error(fmt::format("create {} (see --output-filename)", path.native()));
    }
  }
}

void OutputFiles::add(Rank rank, Stream stream, std::string_view bytes) {
  if (bytes.empty()) {
    open_.erase({rank, stream});
    return;
  }
  if (open_.size() > most_open_files) open_.clear();
  Fd& file = open_[{rank, stream}];
  if (!file) file.reset(open(path_of(rank, stream).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  while (!bytes.empty()) {
    const ssize_t written = file ? write(file.get(), bytes.data(), bytes.size()) : -1;
    if (written < 0) {
      const std::string cause = error_text(errno);
      throw Error(Errc::system,
                  fmt::format("cannot write {}: {}", path_of(rank, stream).native(), cause));
    }
    bytes.remove_prefix(written);
  }
}

std::filesystem::path OutputFiles::path_of(Rank rank, Stream stream) const {
  return directory_ / fmt::format("rank.{:0{}}", rank, digits_) /
         (stream == Stream::out ? "stdout" : "stderr");
}

}  // namespace tagwire::run
