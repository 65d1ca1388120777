#include "tools/run/node_table.hpp"

#include <fcntl.h>
#include <sys/mman.h>

namespace tagwire::run {

void NodeTable::complete() {
  if (next_.empty()) return;
  unshared_ = std::exchange(next_, {});
  file_.reset();
  Fd file{memfd_create("tagwire-addresses", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (write(file.get(), unshared_.data(), unshared_.size()) != std::ssize(unshared_)) return;
  if (fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW) < 0) return;
  mapped_ = control::MappedTable{file.get()};
  if (mapped_.bytes().empty()) return;
  file_ = std::make_shared<const Fd>(std::move(file));
  unshared_ = std::vector<std::byte>{};
}

}  // namespace tagwire::run
