#include "tools/run/doors.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>

#include <memory>

#include "lib/base/local_socket.hpp"

namespace tagwire::run {
namespace {

using AddressInfo = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

AddressInfo numeric_address(const char* address, const char* port) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  addrinfo* found = nullptr;
  if (getaddrinfo(address, port, &hints, &found) != 0) {
    throw Error(Errc::bad_argument, fmt::format("'{}' is not a numeric address", address));
  }
  return {found, freeaddrinfo};
}

Fd new_socket(int family, int type) {
  return Fd(checked(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket"));
}

/// Accepted connections inherit the option.
Fd tcp_socket(int family) {
  Fd stream = new_socket(family, SOCK_STREAM);
  const int on = 1;
  setsockopt(stream.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return stream;
}

Endpoint own_end_of(const Fd& socket) {
  sockaddr_storage storage{};
  auto* own = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  checked(getsockname(socket.get(), own, &length), "read a socket's address");
  std::array<char, NI_MAXHOST> address{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(own, length, address.data(), address.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {address.data(), port.data()};
}

AbstractName door_name(std::uint64_t name) {
  return AbstractName(fmt::format("tagwire-relay-{:x}", name));
}

}  // namespace

Fd open_port(const char* peer, Endpoint& endpoint) {
  // Connecting a datagram socket chooses its address, and sends nothing.
  const AddressInfo far = numeric_address(peer, "9");
  const Fd probe = new_socket(far->ai_family, SOCK_DGRAM);
  checked(connect(probe.get(), far->ai_addr, far->ai_addrlen), "find a route to srun");
  const AddressInfo own = numeric_address(own_end_of(probe).address.c_str(), "0");
  Fd listener = tcp_socket(own->ai_family);
  checked(bind(listener.get(), own->ai_addr, own->ai_addrlen), "bind a port");
  checked(listen(listener.get(), SOMAXCONN), "listen on a port");
  endpoint = own_end_of(listener);
  return listener;
}

Fd dial(const Endpoint& endpoint) {
  const AddressInfo far = numeric_address(endpoint.address.c_str(), endpoint.port.c_str());
  Fd stream = tcp_socket(far->ai_family);
  [[maybe_unused]] const int pending = connect(stream.get(), far->ai_addr, far->ai_addrlen);
  return stream;
}

bool is_loopback(const Endpoint& endpoint) {
  const std::string& address = endpoint.address;
  return address.starts_with("127.") || address.starts_with("::ffff:127.") || address == "::1";
}

Fd open_door(std::uint64_t name) {
  Fd listener = new_socket(AF_UNIX, SOCK_STREAM);
  if (!door_name(name).bind(listener.get()) || listen(listener.get(), SOMAXCONN) < 0) return {};
  return listener;
}

Fd knock(std::uint64_t name) {
  Fd stream = new_socket(AF_UNIX, SOCK_STREAM);
  ucred owner{};
  socklen_t size = sizeof owner;
  if (!door_name(name).connect(stream.get()) ||
      getsockopt(stream.get(), SOL_SOCKET, SO_PEERCRED, &owner, &size) < 0 ||
      owner.uid != geteuid()) {
    return {};
  }
  return stream;
}

Fd accept_caller(int listener) { return Fd(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC)); }

}  // namespace tagwire::run
