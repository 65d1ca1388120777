// Noticing that ranks use another MPI library, under which each is a job of one.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "tools/run/event_loop.hpp"

namespace tagwire::run {

/// Looks from outside, so that nothing is injected into a rank. Each search gives the path of such
/// a library, if it finds one.
class ForeignMpiSearch {
 public:
  /// Among what `process` and its descendants have loaded.
  std::optional<std::string> in_process_tree(pid_t process);
  /// Among what a program is linked to, from a listing by the dynamic loader in `directory`.
  std::optional<std::string> in_listing(const std::string& listing,
                                        const std::filesystem::path& directory);

  /// Call this after each round of in_process_tree(). The pauses are shorter than other libraries
  /// take to start and finish.
  Time schedule_next();
  [[nodiscard]] Time next_time() const { return next_time_; }

 private:
  std::optional<std::string> search_tree(pid_t process);
  std::optional<std::string> foreign_library(std::string_view path);

  Time start_ = Clock::now();
  Time next_time_ = start_;
  std::chrono::microseconds cost_{};  ///< Processor time of this round.
  std::set<std::string, std::less<>> our_libraries_;
};

/// What the user is told about `library`.
std::string foreign_mpi_warning(int rank, const std::string& library);

/// Replaces this process by the dynamic loader, which lists the libraries of `program` on standard
/// output and runs none of its code. `program` is looked up as a rank's is.
[[noreturn]] void exec_library_listing(const std::string& program);

}  // namespace tagwire::run
