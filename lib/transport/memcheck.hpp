// What valgrind's memcheck has to be told. A build without valgrind's headers tells it nothing.
#pragma once

#include "lib/base/bytes.hpp"

namespace tagwire::memcheck {

/// False under valgrind's other tools, which should see the usual paths.
bool running();

/// Any access is an error, until on_allocated().
void forbid(Bytes memory);
void on_allocated(Bytes block);
void on_freed(const void* block);

/// Reports the bytes that the program does not own, whether or not they are initialised.
void check_addressable(Bytes memory);

/// Meanwhile this thread's errors are not reported.
class ReportsSuspended {
 public:
  ReportsSuspended();
  ReportsSuspended(const ReportsSuspended&) = delete;
  ReportsSuspended& operator=(const ReportsSuspended&) = delete;
  ~ReportsSuspended();
};

}  // namespace tagwire::memcheck
