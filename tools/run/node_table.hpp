// A node's copy of the job's value table.
#pragma once

#include <memory>

#include "lib/base/system.hpp"
#include "lib/bootstrap/value_table.hpp"

namespace tagwire::run {

class NodeTable {
 public:
  /// Takes a piece of the next table.
  void add(Bytes piece) { append(next_, piece); }
  /// Makes that the current one, if there is one.
  void complete();

  [[nodiscard]] Bytes bytes() const { return file_ ? mapped_.bytes() : Bytes{unshared_}; }
  /// A sealed file for ranks to map. Null if none could be made, as under a low `ulimit -f`.
  [[nodiscard]] const std::shared_ptr<const Fd>& file() const { return file_; }

 private:
  std::vector<std::byte> next_;
  std::shared_ptr<const Fd> file_;
  control::MappedTable mapped_;
  std::vector<std::byte> unshared_;
};

}  // namespace tagwire::run
