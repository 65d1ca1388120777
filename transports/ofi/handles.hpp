// Ownership of libfabric's objects, and its failures as exceptions.
#pragma once

#include <fmt/core.h>
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <memory>
#include <string_view>

#include "tagwire/types.hpp"

namespace tagwire::ofi {

struct Closer {
  void operator()(fi_info* info) const { fi_freeinfo(info); }
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};

template <class Object>
using Owned = std::unique_ptr<Object, Closer>;

inline const char* text_of(ssize_t result) { return fi_strerror(static_cast<int>(-result)); }

/// Throws Error with the message "libfabric cannot <action>: <why>" if `result` is negative.
inline void check(ssize_t result, std::string_view action) {
  if (result >= 0) return;
  throw Error(Errc::unreachable, fmt::format("libfabric cannot {}: {}", action, text_of(result)));
}

/// Most of libfabric's constructors have this shape. Throws Error.
template <class Parent, class Attributes, class Object>
Owned<Object> make(int (*open)(Parent*, Attributes*, Object**, void*), Parent* parent,
                   Attributes* attributes, std::string_view action) {
  Object* made = nullptr;
  check(open(parent, attributes, &made, nullptr), action);
  return Owned<Object>{made};
}

}  // namespace tagwire::ofi
