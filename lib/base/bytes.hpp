// Byte spans, and fixed-layout records read from and written to them.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "lib/base/copy.hpp"

namespace tagwire {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

template <class T>
Bytes bytes_of(const T& record) {
  static_assert(std::has_unique_object_representations_v<T>, "padding would leak onto the wire");
  return std::as_bytes(std::span{&record, 1});
}

inline void append(std::vector<std::byte>& bytes, Bytes more) {
  const std::size_t start = bytes.size();
  bytes.resize(start + more.size());
  std::copy(more.begin(), more.end(), bytes.begin() + static_cast<std::ptrdiff_t>(start));
}

/// Takes a record off the front of `bytes`, if there are enough of them.
template <class T>
std::optional<T> take(Bytes& bytes) {
  static_assert(std::is_trivially_copyable_v<T>);
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T record;
  std::memcpy(&record, bytes.data(), sizeof record);
  bytes = bytes.subspan(sizeof record);
  return record;
}

}  // namespace tagwire
