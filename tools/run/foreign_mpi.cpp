#include "tools/run/foreign_mpi.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <fnmatch.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "tools/run/process_tree.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration shortest_search_pause = 2ms;
constexpr Clock::duration longest_search_pause = 50ms;
/// Pauses grow to this fraction of the job's age, and to this multiple of a search's own cost.
constexpr int pauses_per_age = 100;
constexpr int pause_per_cost = 20;

/// Open MPI and Intel MPI, MPICH and MVAPICH, the standard ABI, HPE's and IBM's.
constexpr std::array mpi_library_names{"libmpi.so*",       "libmpich.so*",    "libmpi_abi.so*",
                                       "libmpi_cray*.so*", "libmpi_gnu*.so*", "libmpi_intel*.so*",
                                       "libmpi_ibm.so*",   "libmpi-*.so*"};

bool has_standard_abi(const std::filesystem::path& library) {
  return library.filename().native().starts_with("libmpi_abi");
}

bool has_mpich_abi(const std::filesystem::path& library) {
  const std::string name = library.filename().native() + '.';
  return name.starts_with("libmpi.so.12.") || name.starts_with("libmpich.so.12.");
}

/// Ours have the names of both interfaces too, but need libtagwire or carry its name as a mark.
bool mentions_tagwire(const std::string& path) {
  std::ifstream file{path, std::ios::binary};
  for (std::string text; std::getline(file, text, '\0');) {
    if (text.find("libtagwire.so") != std::string::npos) return true;
  }
  return !file.eof();  // A file that cannot be read is given the benefit of the doubt.
}

const char* remedy_for(const std::filesystem::path& library) {
  if (has_mpich_abi(library)) return "give tagwire-run the option --abi mpich";
  if (has_standard_abi(library)) {
    return "put the directory of tagwire's libmpi_abi.so first in LD_LIBRARY_PATH";
  }
  return "rebuild the program, or the module that it loads, with tagwire-mpicc";
}

std::string found_in_path(const std::string& program) {
  const char* path = std::getenv("PATH");
  std::istringstream directories{path != nullptr ? path : ""};
  if (program.find('/') != std::string::npos) return program;
  for (std::string directory; std::getline(directories, directory, ':');) {
    const std::filesystem::path file = std::filesystem::path{directory} / program;
    if (access(file.c_str(), X_OK) == 0) return file;
  }
  return program;
}

}  // namespace

Time ForeignMpiSearch::schedule_next() {
  const Time now = Clock::now();
  const Clock::duration by_age =
      std::clamp((now - start_) / pauses_per_age, shortest_search_pause, longest_search_pause);
  const Clock::duration by_cost = std::exchange(cost_, {}) * pause_per_cost;
  return next_time_ = now + std::max(by_age, by_cost);
}

std::optional<std::string> ForeignMpiSearch::in_process_tree(pid_t process) {
  const std::clock_t before = std::clock();
  auto library = search_tree(process);
  cost_ += std::chrono::microseconds{std::clock() - before};  // POSIX fixes the unit.
  return library;
}

std::optional<std::string> ForeignMpiSearch::search_tree(pid_t process) {
  std::ifstream maps{fmt::format("/proc/{}/maps", process)};
  for (std::string line; std::getline(maps, line);) {
    const std::size_t path = line.find('/');
    if (path == std::string::npos) continue;
    if (auto library = foreign_library(std::string_view{line}.substr(path))) return library;
  }
  for (const pid_t child : children_of(process)) {
    if (auto library = search_tree(child)) return library;
  }
  return std::nullopt;
}

// Its lines are such as "libmpi.so.40 => /usr/lib/libmpi.so.40 (0x7f0000000000)".
std::optional<std::string> ForeignMpiSearch::in_listing(const std::string& listing,
                                                        const std::filesystem::path& directory) {
  constexpr std::string_view arrow = " => ";
  std::istringstream lines{listing};
  for (std::string line; std::getline(lines, line);) {
    const std::size_t at = line.find(arrow);
    const std::size_t start = at == std::string::npos ? 1 : at + arrow.size();
    const std::size_t end = line.rfind(" (0x");
    if (end == std::string::npos || end < start) continue;
    const std::filesystem::path listed = line.substr(start, end - start);
    if (!listed.filename().native().starts_with("libmpi")) continue;
    std::error_code absent;
    const std::string path = std::filesystem::canonical(directory / listed, absent);
    if (auto library = foreign_library(path)) return library;
  }
  return std::nullopt;
}

std::optional<std::string> ForeignMpiSearch::foreign_library(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  if (!name.starts_with("libmpi") || our_libraries_.contains(path)) return std::nullopt;
  const auto matches = [name = std::string{name}](const char* pattern) {
    return fnmatch(pattern, name.c_str(), 0) == 0;
  };
  if (std::ranges::none_of(mpi_library_names, matches)) return std::nullopt;
  std::string library{path};
  const bool may_be_ours = has_standard_abi(library) || has_mpich_abi(library);
  if (!may_be_ours || !mentions_tagwire(library)) return library;
  our_libraries_.insert(std::move(library));
  return std::nullopt;
}

std::string foreign_mpi_warning(int rank, const std::string& library) {
  return fmt::format(
      "warning: rank {} uses {}, which is another MPI's library, so each rank runs as a job of "
      "one; {}, or start it with that MPI's own mpirun",
      rank, library, remedy_for(library));
}

void exec_library_listing(const std::string& program) {
  Dl_info loader{};
  std::error_code absent;
  // $ORIGIN is the directory of the file itself, not that of a link to it.
  const auto file = std::filesystem::canonical(found_in_path(program), absent);
  if (!absent && dladdr(reinterpret_cast<void*>(getauxval(AT_BASE)), &loader) != 0) {
    execl(loader.dli_fname, loader.dli_fname, "--list", file.c_str(), nullptr);
  }
  _exit(EXIT_FAILURE);
}

}  // namespace tagwire::run
