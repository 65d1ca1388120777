// A UD queue pair on one port, which pauses while the port is down and halts when it fails.
#pragma once

#include "transports/verbs/ud_queues.hpp"

namespace tagwire::verbs::ud {

class QueuePair {
 public:
  /// Throws Error.
  QueuePair(const TransportContext& context, const Port& port);

  [[nodiscard]] std::uint32_t number() const { return number_; }
  /// The Q_Key. Random, so the device drops what is for an earlier owner of the number.
  [[nodiscard]] std::uint32_t key() const { return key_; }
  /// Neither paused nor halted, so that it is worth sending.
  [[nodiscard]] bool running() const { return state_ == State::running; }
  /// It will never run again.
  [[nodiscard]] bool broken() const { return !qp_; }
  /// Why it paused or halted last.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  /// When it last ceased to run.
  [[nodiscard]] Instant stopped_at() const { return stopped_at_; }

  /// For calls of the queues. Does nothing while halted, and halts if they throw.
  void attempt(const auto& action) {
    try {
      if (state_ != State::halted) action();
    } catch (const Error& error) {
      halt(error.what());
    }
  }
  /// On return the device reads no buffer any more.
  void halt(std::string reason);
  /// Halts if the device reports an error. Pauses if the port is down, or its handles are void.
  void take_events();
  /// Returns whether it was paused or halted, and now runs with the same number and key.
  bool restart();

  Device device;
  SendQueue sends;
  ReceiveQueue receives;
  bool heard = false;  ///< For the wire to set when something arrives. Stopping clears it.

 private:
  /// A pause leaves the queue pair alone, since irdma cannot bring one back from a halt.
  enum class State : std::uint8_t { running, paused, halted };

  void pause(std::string reason);
  void break_down(std::string reason);

  Owned<ibv_qp, ibv_destroy_qp> qp_;
  std::uint32_t number_ = 0;
  std::uint32_t key_;
  State state_ = State::running;
  Instant stopped_at_{};
  std::string trouble_;
};

}  // namespace tagwire::verbs::ud
