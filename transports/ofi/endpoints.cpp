#include "transports/ofi/endpoints.hpp"

#include <rdma/fi_cm.h>

namespace tagwire::ofi {
namespace {

constexpr std::size_t longest_name = 512;

}  // namespace

std::vector<std::byte> name_of(fid& endpoint) {
  std::vector<std::byte> name(longest_name);
  std::size_t length = name.size();
  check(fi_getname(&endpoint, name.data(), &length), "tell its address");
  name.resize(length);
  return name;
}

std::vector<std::byte> padded(Bytes name) {
  std::vector<std::byte> bytes(name.begin(), name.end());
  bytes.resize(name.size() + longest_name);
  return bytes;
}

}  // namespace tagwire::ofi
