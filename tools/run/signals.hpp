// Signals as events.
#pragma once

#include <csignal>
#include <functional>
#include <string>

#include "tools/run/event_loop.hpp"

namespace tagwire::run {

/// Blocks the signals that the runner handles, and those that terminals and pipes would stop or
/// end it with. Call it before any thread or process is started.
void block_signals();

/// In a new rank: unblocks all signals, with default actions for those that are forwarded.
void release_signals();

/// Whether the signal asks a job to end.
constexpr bool is_interrupt(int signal) {
  return signal == SIGINT || signal == SIGTERM || signal == SIGHUP;
}

/// Such as "signal 11 (SIGSEGV, Segmentation fault)".
std::string describe_signal(int signal);

class SignalWatch {
 public:
  SignalWatch(EventLoop& loop, std::function<void(int)> handler);

 private:
  Watch watch_;
};

}  // namespace tagwire::run
