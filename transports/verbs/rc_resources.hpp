// What all of rc's connections share: the device, the completion and receive queues, and buffers.
#pragma once

#include <string>
#include <vector>

#include "lib/transport/network_transport.hpp"
#include "transports/verbs/completion_queue.hpp"
#include "transports/verbs/rc_receives.hpp"

namespace tagwire::verbs::rc {

class QueuePair;
struct Copying;

/// The progress thread touches only `device`, `channel` and the `receives` of new connections, so
/// small messages need no Lock.
class Resources : public ProgressState {
 public:
  /// Throws Error.
  explicit Resources(const TransportContext& its_context);

  /// Nothing if the memory has to go through our buffers instead.
  const registration::Region* acquire(Bytes memory, registration::Access access);
  void release(const registration::Region& region);

  TransportContext context;
  Device device;
  const bool reaches_gpu = device.reaches_gpu();
  Buffers buffers;
  std::vector<std::byte*> free_buffers;  ///< For sends, and small reads and writes.
  Receives receives;
  Channel channel;
  CompletionQueue cq;
  QueuePair* unflushed = nullptr;    ///< The one whose requests may await flush().
  List<QueuePair, Copying> copying;  ///< Those with reads, writes or credit left to post.
  std::string trouble;               ///< Why nothing more can be received, if so.
};

}  // namespace tagwire::verbs::rc
