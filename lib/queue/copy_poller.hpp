// Watches the copies to and from GPUs. It poses as a transport, so that a queue that has never
// seen a GPU buffer has nothing more to poll.
#pragma once

#include "lib/queue/protocols.hpp"

namespace tagwire {

class CopyPoller final : public Transport {
 public:
  explicit CopyPoller(Protocols& protocols) : protocols_(protocols) {}

  [[nodiscard]] std::string_view name() const override { return "gpu"; }
  [[nodiscard]] std::vector<std::byte> address() const override { return {}; }
  Link& connect(const Identity& /*peer*/, Bytes /*address*/) override {
    throw Error(Errc::unreachable, "it carries no messages");
  }

  /// A sender's copies are polled with the rest of its backlog.
  bool poll() override { return protocols_.rendezvous.poll_landings(); }

  /// No descriptor tells of a copy's end.
  Duration arm() override {
    const bool busy = protocols_.gpu_sender.busy() || protocols_.gpu_receiver.busy();
    return busy ? std::chrono::microseconds{50} : Duration::max();
  }

 private:
  Protocols& protocols_;
};

}  // namespace tagwire
