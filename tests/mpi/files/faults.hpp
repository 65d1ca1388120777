// The program replaces the C library's calls on files, so that those on regular files can fail.
#pragma once

#include <cstdint>
#include <limits>

/// Each error is an errno value, or 0.
struct Faults {
  /// Every third call is interrupted, and the others move only some of their bytes.
  bool stutter = false;
  int write_error = 0;
  int read_error = 0;
  /// The bytes at which reads and writes meet their error.
  std::int64_t from = 0;
  std::int64_t to = std::numeric_limits<std::int64_t>::max();
  int sync_error = 0;
  int close_error = 0;
  int resize_error = 0;
  bool die_in_write = false;
  /// Other processes get the processor between calls.
  bool yield = false;
};

/// Of this rank.
inline Faults faults;
