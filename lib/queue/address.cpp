#include "lib/queue/address.hpp"

#include <fmt/core.h>

#include <limits>

namespace tagwire {
namespace {

constexpr std::uint32_t magic = 0x72776774;  // "tgwr"
/// Rises whenever queues of two releases could no longer talk to each other.
constexpr std::uint16_t protocol_version = 1;

struct Preamble {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t routes;
  Identity identity;
};

struct RouteSizes {
  std::uint16_t name;
  std::uint16_t address;
};

[[noreturn]] void refuse(std::string_view why) {
  throw Error(Errc::bad_argument, fmt::format("bad address: {}", why));
}

}  // namespace

Address QueueAddress::serialize() const {
  Address bytes;
  const auto narrow = [](std::size_t size) { return static_cast<std::uint16_t>(size); };
  append(bytes, bytes_of(Preamble{magic, protocol_version, narrow(routes.size()), identity}));
  for (const Route& route : routes) {
    append(bytes,
           bytes_of(RouteSizes{narrow(route.transport.size()), narrow(route.address.size())}));
    append(bytes, std::as_bytes(std::span{route.transport}));
    append(bytes, route.address);
  }
  return bytes;
}

QueueAddress QueueAddress::parse(Bytes bytes) {
  const auto preamble = take<Preamble>(bytes);
  if (!preamble || preamble->magic != magic) refuse("these bytes are not a tagwire address");
  if (preamble->version != protocol_version) {
    refuse(fmt::format("the peer speaks protocol {} and this library {}", preamble->version,
                       protocol_version));
  }
  QueueAddress parsed{preamble->identity, {}};
  for (int i = 0; i < preamble->routes; ++i) {
    const auto sizes = take<RouteSizes>(bytes);
    if (!sizes || bytes.size() < std::size_t{sizes->name} + sizes->address)
      refuse("it is cut short");
    const Bytes address = bytes.subspan(sizes->name, sizes->address);
    parsed.routes.push_back({{reinterpret_cast<const char*>(bytes.data()), sizes->name},
                             {address.begin(), address.end()}});
    bytes = bytes.subspan(sizes->name + address.size());
  }
  if (!bytes.empty()) refuse("other bytes follow it");
  return parsed;
}

}  // namespace tagwire
