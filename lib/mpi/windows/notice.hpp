// The empty messages by which the ranks of a window synchronise.
#pragma once

#include <fmt/core.h>

#include <string>

#include "lib/mpi/envelope.hpp"

namespace tagwire::mpi {

/// They are tags of the window's own communicator. No tag of a program's is negative.
enum class Notice : int { posted = -2, completed = -3, lock_changed = -4 };

/// `target` is the rank whose part of the window it concerns.
inline Pattern pattern_of(const Communicator& window, Notice notice, int target) {
  return {make_tag(target, static_cast<int>(notice)), window.point_to_point_context()};
}
inline Label label_of(const Communicator& window, Notice notice, int target) {
  return {pattern_of(window, notice, target).tag, window.point_to_point_context()};
}

/// For reports of hangs. Empty unless the tag is that of a notice.
inline std::string words_for_notice(Tag tag) {
  const auto bits = static_cast<std::uint64_t>(tag);
  switch (static_cast<Notice>(bits)) {
    case Notice::posted: return "its MPI_Win_post";
    case Notice::completed: return "its MPI_Win_complete";
    case Notice::lock_changed: return fmt::format("the lock of rank {}'s window", bits >> 32);
    default: return {};
  }
}

}  // namespace tagwire::mpi
