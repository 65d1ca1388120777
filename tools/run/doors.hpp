// The sockets by which a parent reaches a relay that is already running. None of them blocks.
#pragma once

#include "lib/base/system.hpp"
#include "tools/run/tree_protocol.hpp"

namespace tagwire::run {

/// A TCP port on the one address by which this host reaches `peer`, a numeric address. Sets
/// `endpoint`. Throws Error.
Fd open_port(const char* peer, Endpoint& endpoint);
/// If the connection fails, the socket reads as ended. Throws Error.
Fd dial(const Endpoint& endpoint);
bool is_loopback(const Endpoint& endpoint);

/// An abstract socket, for later logins on this host. None if the name is taken. Throws Error.
Fd open_door(std::uint64_t name);
/// None unless a process of our own user listens there. Throws Error.
Fd knock(std::uint64_t name);

/// From a port or a door. None if nobody is waiting.
Fd accept_caller(int listener);

}  // namespace tagwire::run
