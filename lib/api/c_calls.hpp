// What the functions of the C API share: checking arguments, and turning exceptions into errors.
#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "tagwire/tagwire.h"
#include "tagwire/tagwire.hpp"

struct tw_queue {
  tagwire::Queue* queue;
  std::unique_ptr<tagwire::Queue> owned;  ///< Null in a job's queue.
};

namespace tagwire::c {

constexpr tw_error to_c(Errc error) { return static_cast<tw_error>(error); }

inline tw_error report(const Status& status, tw_status* out) {
  if (out != nullptr) {
    *out = {to_c(status.error), status.source, static_cast<std::uint64_t>(status.tag),
            status.length, status.sent_length};
  }
  return to_c(status.error);
}

inline tw_request* to_c(Request request) {
  return reinterpret_cast<tw_request*>(std::move(request).into_raw());
}

// A fixed array, so that running out of memory can be reported too.
inline thread_local std::array<char, 1024> last_error;

/// Runs the body of the C function `name`, turning exceptions into errors.
template <class Body>
tw_error guarded(const char* name, const Body& body) noexcept {
  try {
    return body();
  } catch (const std::exception& failure) {
    (void)std::snprintf(last_error.data(), last_error.size(), "%s: %s", name, failure.what());
    const auto* ours = dynamic_cast<const Error*>(&failure);
    return ours != nullptr ? to_c(ours->code()) : TW_ERR_SYSTEM;
  }
}

[[noreturn]] inline void refuse(const std::string& why) { throw Error{Errc::bad_argument, why}; }

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string{name} + " is null");
  return *pointer;
}

template <class T>
std::span<T> array_of(T* first, std::size_t count, const char* name) {
  return {count == 0 ? first : &required(first, name), count};
}

/// Stores what fits of `all`, and the count that it has.
template <class T>
tw_error copy_out(const std::vector<T>& all, std::span<T> room, std::size_t& count) {
  count = all.size();
  std::copy_n(all.begin(), std::min(count, room.size()), room.begin());
  return count <= room.size() ? TW_OK : TW_ERR_TRUNCATED;
}

inline Queue& from_c(const tw_queue* queue) { return *required(queue, "queue").queue; }

/// Stores the handle that `make` returns, or null if it fails.
template <class Handle, class Make>
tw_error produce(const char* name, Handle** out, const Make& make) noexcept {
  return guarded(name, [&] {
    required(out, "the pointer for the new handle") = nullptr;
    *out = make();
    return TW_OK;
  });
}

}  // namespace tagwire::c
