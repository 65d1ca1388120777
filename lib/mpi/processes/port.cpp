#include "lib/mpi/processes/port.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "lib/base/local_socket.hpp"
#include "lib/base/standard_descriptors.hpp"
#include "lib/base/thread.hpp"

namespace tagwire::mpi {
namespace {

/// Beyond these, the oldest caller that has not given the key is sent away. A true one calls again.
constexpr std::size_t most_unproven_callers = 16;

constexpr const char* port_is_gone = "the port has been closed, or its process has ended";

AbstractName local_name_of(const PortName& name) {
  return AbstractName{fmt::format("tagwire-port-{:016x}", name.greeting)};
}

Fd local_stream_socket() {
  return Fd{
      checked(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a socket")};
}

Fd new_event() { return Fd{checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")}; }

/// How long the other end may take to answer. A short `timeout` is for its call to come, and must
/// not cut off one that is answering.
Duration patience_within(Duration timeout) {
  return std::min(std::max<Duration>(timeout, std::chrono::seconds{5}),
                  Settings::from_environment().connect_timeout);
}

/// A new connection has room for this.
void say_word(const Socket& socket, std::uint64_t word) {
  send(socket->get(), &word, sizeof word, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool has_hung_up(const Socket& socket) {
  pollfd watched{socket->get(), POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0;
}

Socket call_on_this_node(const PortName& name, SocketWait& wait) {
  Socket socket = as_socket(local_stream_socket());
  while (!local_name_of(name).connect(socket->get())) {
    if (errno == ECONNREFUSED) throw Error(Errc::unreachable, port_is_gone);
    if (errno != EAGAIN || !wait.nap({})) throw_system_error("call the port");
  }
  return socket;
}

/// Calls all of the port's addresses at once, and keeps the first that gives its greeting.
Socket reach_port(const PortName& name, SocketWait& wait) {
  const bool here = name.node == node_id();
  std::vector<Socket> sockets;
  std::vector<std::string> reasons;
  if (here) {
    sockets.push_back(call_on_this_node(name, wait));
    reasons.emplace_back("no answer");
  } else if (name.address.ips.empty()) {
    throw Error(Errc::unreachable,
                "the port is on another host, and on none of its networks (see TAGWIRE_DEVICES)");
  } else {
    for (const std::string& ip : name.address.ips) {
      Fd fd = start_connecting(ip, name.address.port);
      reasons.push_back(fd ? "no answer" : error_text(errno));
      sockets.push_back(as_socket(std::move(fd)));
    }
  }
  std::vector<pollfd> watched;
  do {
    watched.clear();
    for (std::size_t i = 0; i < sockets.size(); ++i) {
      if (!*sockets[i]) continue;
      std::uint64_t greeting = 0;
      const ssize_t length = recv(sockets[i]->get(), &greeting, sizeof greeting, 0);
      if (length == sizeof greeting && greeting == name.greeting) return std::move(sockets[i]);
      if (length < 0 && errno == EAGAIN) {
        watched.push_back({sockets[i]->get(), POLLIN, 0});
        continue;
      }
      reasons[i] = length < 0 ? error_text(errno) : "not this port";
      sockets[i] = as_socket({});
    }
  } while (!watched.empty() && wait.nap(watched));
  if (here)
    throw Error(Errc::unreachable, watched.empty() ? port_is_gone : "the port does not answer");
  for (std::size_t i = 0; i < reasons.size(); ++i)
    reasons[i] = fmt::format("{}: {}", name.address.ips[i], reasons[i]);
  throw Error(Errc::unreachable,
              fmt::format("the port has been closed, or TCP port {} is out of reach ({})",
                          name.address.port, fmt::join(reasons, "; ")));
}

/// Returns once the port has queued this caller.
Socket enter_port(const PortName& name, Duration timeout) {
  for (SocketWait wait{timeout};;) {
    Socket socket = reach_port(name, wait);
    std::uint64_t welcome = 0;
    try {
      exchange_bytes(socket->get(), bytes_of(name.key),
                     std::as_writable_bytes(std::span{&welcome, 1}), timeout);
    } catch (const Error& error) {
      if (error.code() == Errc::peer_closed && wait.nap({})) continue;
      throw;
    }
    if (welcome == name.welcome) return socket;
    throw Error(Errc::bad_argument, "the port's name has the wrong secret");
  }
}

}  // namespace

Port::Port() {
  reserve_standard_descriptors();
  name_ = {node_id(), random_word(), {random_word(), random_word()}, random_word(), {}};
  local_ = as_socket(local_stream_socket());
  if (!local_name_of(name_).bind(local_->get()) || listen(local_->get(), SOMAXCONN) != 0)
    throw_system_error("listen on a Unix socket");
  network_ = as_socket(listen_for_other_hosts(Settings::from_environment(), name_.address));
  closing_ = new_event();
  arrivals_ = new_event();
  thread_ = start_thread([this] { serve(); });
  pthread_setname_np(thread_.native_handle(), "tagwire-port");
}

void Port::close() {
  if (closed_.exchange(true)) return;
  eventfd_write(closing_.get(), 1);
  thread_.join();
  local_.reset();
  network_.reset();
  const std::lock_guard lock{mutex_};
  admitted_.clear();
}

void Port::serve() {
  std::deque<Caller> callers;
  std::vector<pollfd> watched;
  while (!closed_) {
    try {
      watched = {
          {local_->get(), POLLIN, 0}, {network_->get(), POLLIN, 0}, {closing_.get(), POLLIN, 0}};
      for (const Caller& caller : callers) watched.push_back({caller.socket->get(), POLLIN, 0});
      poll(watched.data(), watched.size(), -1);
      for (Caller& caller : callers) hear(caller);
      std::erase_if(callers, [](const Caller& caller) { return !caller.socket; });
      for (const pollfd& listener : std::span{watched}.first(2)) {
        if (listener.revents != 0) greet(listener.fd, callers);
      }
    } catch (const std::bad_alloc&) {
      callers.clear();
    }
  }
}

void Port::greet(int listener, std::deque<Caller>& callers) const {
  Fd fd{accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
  if (fd) {
    callers.push_back({as_socket(std::move(fd))});
    say_word(callers.back().socket, name_.greeting);
    if (callers.size() > most_unproven_callers) callers.pop_front();
  } else if (errno != EAGAIN && errno != ECONNABORTED) {  // Descriptors or memory have run out.
    if (!callers.empty()) callers.pop_front();
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
}

void Port::hear(Caller& caller) {
  const MutableBytes room = std::as_writable_bytes(std::span{caller.key}).subspan(caller.received);
  const ssize_t length = recv(caller.socket->get(), room.data(), room.size(), 0);
  if (length < 0 && errno == EAGAIN) return;
  if (length <= 0) return caller.socket.reset();
  caller.received += length;
  if (caller.received < sizeof caller.key) return;
  // This takes the same time however much of the key is right.
  const bool right = ((caller.key[0] ^ name_.key[0]) | (caller.key[1] ^ name_.key[1])) == 0;
  say_word(caller.socket, right ? name_.welcome : 0);
  if (!right) return caller.socket.reset();
  const std::lock_guard lock{mutex_};
  std::erase_if(admitted_, has_hung_up);
  admitted_.push_back(std::move(caller.socket));
  eventfd_write(arrivals_.get(), 1);
}

Socket Port::next_admitted() {
  const std::lock_guard lock{mutex_};
  if (admitted_.empty()) {
    eventfd_t unused = 0;
    eventfd_read(arrivals_.get(), &unused);
    return nullptr;
  }
  Socket first = std::move(admitted_.front());
  admitted_.pop_front();
  return first;
}

Socket Port::accept(Duration timeout) {
  const Duration patience = patience_within(timeout);
  SocketWait wait{timeout};
  do {
    if (closed_) throw Error(Errc::closed, "the port has been closed");
    while (Socket socket = next_admitted()) {
      try {
        std::array<std::byte, 1> turn{};
        exchange_bytes(socket->get(), turn, turn, patience);
        return socket;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has given up, or is stopped.
      }
    }
  } while (wait.nap(arrivals_.get(), POLLIN));
  throw Error(Errc::timed_out, fmt::format("nobody has connected in {}", words_for_time(timeout)));
}

Socket dial_port(const PortName& name, Duration timeout) {
  reserve_standard_descriptors();
  const Instant start = precise_now();
  const Duration patience = patience_within(timeout);
  Socket socket = enter_port(name, patience);
  try {
    std::array<std::byte, 1> turn{};
    exchange_bytes(socket->get(), {}, turn, timeout - (precise_now() - start));
    exchange_bytes(socket->get(), turn, {}, patience);
  } catch (const Error& error) {
    if (error.code() == Errc::peer_closed) throw Error(Errc::unreachable, port_is_gone);
    if (error.code() != Errc::timed_out) throw;
    throw Error(Errc::timed_out,
                fmt::format("the port is open, but nobody has accepted in {} (see the info key "
                            "timeout, and TAGWIRE_PORT_TIMEOUT)",
                            words_for_time(timeout)));
  }
  return socket;
}

}  // namespace tagwire::mpi
