#include "tools/run/signals.hpp"

#include <fmt/core.h>
#include <sys/signalfd.h>

#include <array>
#include <cstring>

namespace tagwire::run {
namespace {

constexpr std::array handled{SIGINT,  SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                             SIGTSTP, SIGCONT, SIGQUIT, SIGCHLD};

sigset_t handled_set() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : handled) sigaddset(&set, signal);
  struct sigaction hang_up {};
  sigaction(SIGHUP, nullptr, &hang_up);
  if (hang_up.sa_handler != SIG_IGN) sigaddset(&set, SIGHUP);  // Under nohup it stays ignored.
  return set;
}

Fd open_signals() {
  const sigset_t set = handled_set();
  return Fd(checked(signalfd(-1, &set, SFD_CLOEXEC), "watch for signals"));
}

}  // namespace

void block_signals() {
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, children leave no exit status.
  sigset_t set = handled_set();
  for (const int signal : {SIGPIPE, SIGTTIN, SIGXFSZ}) sigaddset(&set, signal);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

void release_signals() {
  for (const int signal : handled) std::signal(signal, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

std::string describe_signal(int signal) {
  const char* name = sigabbrev_np(signal);
  if (name == nullptr) return fmt::format("signal {}", signal);
  return fmt::format("signal {} (SIG{}, {})", signal, name, sigdescr_np(signal));
}

SignalWatch::SignalWatch(EventLoop& loop, std::function<void(int)> handler)
    : watch_(loop, open_signals(), EPOLLIN, [this, handler = std::move(handler)] {
        signalfd_siginfo info{};
        while (read(watch_.fd(), &info, sizeof info) > 0) handler(static_cast<int>(info.ssi_signo));
      }) {}

}  // namespace tagwire::run
