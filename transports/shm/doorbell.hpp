// A queue's abstract Unix socket. Peers ring it to wake the queue, and call on it to hand over
// their segments where /proc is closed to them. Its name exists in one network namespace only,
// which is what makes a node.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/system.hpp"
#include "lib/transport/transport.hpp"
#include "transports/shm/segment.hpp"

namespace tagwire::shm {

/// Who is connecting.
struct Hello {
  Identity identity;
  ShmAddress address;
};

struct Call {
  Hello hello;
  std::uint64_t secret;  ///< The callee's.
  std::uint64_t wants_reply;
  std::uint64_t has_heap;  ///< 0 if the program has closed the heap's descriptor.
};

struct Visit {
  Call call;
  Fd memfd;
  Fd heap;
  Fd pidfd;
};

class Doorbell {
 public:
  explicit Doorbell(std::uint64_t name);

  [[nodiscard]] int descriptor() const { return socket_.get(); }

  /// After false, errno is ECONNREFUSED unless the question could not be asked.
  [[nodiscard]] bool exists(std::uint64_t name) const;
  void ring(std::uint64_t name) const;
  /// Passes the descriptors that the call's address names. False if it must be tried again.
  [[nodiscard]] bool call(std::uint64_t name, Call call) const;

  /// Discards rings, and returns the next call.
  [[nodiscard]] std::optional<Visit> answer() const;

 private:
  UninheritedFd socket_;
  Fd prober_;
};

}  // namespace tagwire::shm
