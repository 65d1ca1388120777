#include "lib/transport/memcheck.hpp"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#endif

namespace tagwire::memcheck {

#if __has_include(<valgrind/memcheck.h>)

bool running() {
  const char probe = 0;
  char validity = 0;
  return VALGRIND_GET_VBITS(&probe, &validity, 1) == 1;
}

void forbid(Bytes memory) { VALGRIND_MAKE_MEM_NOACCESS(memory.data(), memory.size()); }
void on_allocated(Bytes block) { VALGRIND_MALLOCLIKE_BLOCK(block.data(), block.size(), 0, 0); }
void on_freed(const void* block) { VALGRIND_FREELIKE_BLOCK(block, 0); }

void check_addressable(Bytes memory) {
  static_cast<void>(VALGRIND_CHECK_MEM_IS_ADDRESSABLE(memory.data(), memory.size()));
}

ReportsSuspended::ReportsSuspended() { VALGRIND_DISABLE_ERROR_REPORTING; }
ReportsSuspended::~ReportsSuspended() { VALGRIND_ENABLE_ERROR_REPORTING; }

#else

bool running() { return false; }
void forbid(Bytes /*memory*/) {}
void on_allocated(Bytes /*block*/) {}
void on_freed(const void* /*block*/) {}
void check_addressable(Bytes /*memory*/) {}
ReportsSuspended::ReportsSuspended() = default;
ReportsSuspended::~ReportsSuspended() = default;

#endif

}  // namespace tagwire::memcheck
