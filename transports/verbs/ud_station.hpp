// A UD queue pair on one port, which halts when it or the port fails, and can start again.
#pragma once

#include "transports/verbs/ud_queues.hpp"

namespace tagwire::verbs::ud {

class Station {
 public:
  /// Throws Error.
  Station(const TransportContext& context, const Port& port);

  [[nodiscard]] std::uint32_t number() const { return number_; }
  /// The Q_Key. Random, so the device drops what is for an earlier owner of the number.
  [[nodiscard]] std::uint32_t key() const { return key_; }
  [[nodiscard]] bool running() const { return running_; }
  /// It will never run again.
  [[nodiscard]] bool broken() const { return !qp_; }
  /// Why it halted last.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  [[nodiscard]] Instant halted_at() const { return halted_at_; }

  /// For calls of the queues. Does nothing unless running, and halts if they throw.
  void attempt(const auto& action) {
    try {
      if (running_) action();
    } catch (const Error& error) {
      halt(error.what());
    }
  }
  /// On return the device reads no buffer any more.
  void halt(std::string reason);
  /// Halts if the device reports an error, or the port is down.
  void take_events();
  /// Returns whether it was halted, and now runs with the same number and key.
  bool restart();

  Device device;
  SendQueue sends;
  ReceiveQueue receives;
  bool heard = false;  ///< For the wire to set when something arrives. A halt clears it.

 private:
  void break_down(std::string reason);

  Owned<ibv_qp, ibv_destroy_qp> qp_;
  std::uint32_t number_ = 0;
  std::uint32_t key_;
  bool running_ = true;
  Instant halted_at_{};
  std::string trouble_;
};

/// Q_Keys with the top bit set are privileged.
inline constexpr std::uint32_t ordinary_keys = 0x7fffffff;

}  // namespace tagwire::verbs::ud
