// Both ends of a port. On a connection, the port sends its greeting, the caller the key and the
// port its welcome. When an accept is ready it sends a byte, which a caller that still waits
// returns.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

#include "lib/mpi/processes/port_name.hpp"
#include "lib/mpi/processes/stream.hpp"

namespace tagwire::mpi {

/// It listens on an abstract Unix socket for this node, and on TCP for others. A thread answers all
/// callers at once, whether or not anyone accepts, and queues those that have the key.
class Port {
 public:
  /// Throws Error.
  Port();
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port() { close(); }

  [[nodiscard]] const PortName& name() const { return name_; }

  /// The caller that has waited longest. Throws Error after `timeout`, or if the port is closed.
  Socket accept(Duration timeout);

  /// Sends all callers away. Other threads may be in accept().
  void close();

 private:
  /// One that has not given the key yet.
  struct Caller {
    Socket socket;
    decltype(PortName::key) key{};
    std::size_t received = 0;
  };

  void serve();
  void greet(int listener, std::deque<Caller>& callers) const;
  /// Takes its socket once it has been heard out.
  void hear(Caller& caller);
  Socket next_admitted();

  PortName name_;
  Socket local_;
  Socket network_;  ///< May be empty.
  Fd closing_;      ///< An eventfd, as is the next.
  Fd arrivals_;
  std::atomic<bool> closed_ = false;
  std::mutex mutex_;
  std::deque<Socket> admitted_;  ///< Under that.
  std::thread thread_;
};

/// Returns once the port's owner accepts. Throws Error.
Socket dial_port(const PortName& name, Duration timeout);

}  // namespace tagwire::mpi
