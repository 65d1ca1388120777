// All that a job's ranks have published, as one block of bytes that a node's ranks share.
//
// The block holds the number of ranks, and then where each rank's entries start and where the last
// one's end, as uint64s. An entry is a uint32 length, a name, a NUL and the value.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lib/base/bytes.hpp"
#include "tagwire/types.hpp"

namespace tagwire::control {

using Values = std::map<std::pair<Rank, std::string>, std::string>;

/// Every rank in `values` is below `size`.
std::vector<std::byte> table_of(const Values& values, Rank size);

/// Throws Error with Errc::bad_argument if there is no such value.
Bytes find_value(Bytes table, Rank rank, std::string_view name);

/// A table in a file. Only the pages that are read take memory, and the node has one copy of them.
class MappedTable {
 public:
  MappedTable() = default;
  /// Empty if the file cannot be mapped. The descriptor is not needed afterwards.
  explicit MappedTable(int file);
  MappedTable(MappedTable&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedTable& operator=(MappedTable&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MappedTable();

  [[nodiscard]] Bytes bytes() const { return bytes_; }

 private:
  Bytes bytes_;
};

}  // namespace tagwire::control
