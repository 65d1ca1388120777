// Ownership of descriptors and the handling of system call failures.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace tagwire {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    reset(std::exchange(other.fd_, -1));
    return *this;
  }
  ~Fd() { reset(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

  /// Leaves closing it to the caller.
  [[nodiscard]] int release() { return std::exchange(fd_, -1); }

  void reset(int fd = -1) {
    if (fd_ >= 0) ::close(fd_);
    fd_ = fd;
  }

 private:
  int fd_ = -1;
};

/// A descriptor that forked children close, because peers take it for a sign of this process's
/// life.
class UninheritedFd : public Fd {
 public:
  explicit UninheritedFd(Fd fd);
  UninheritedFd(const UninheritedFd&) = delete;
  UninheritedFd& operator=(const UninheritedFd&) = delete;
  ~UninheritedFd();
};

/// A thread that is started meanwhile inherits the mask, and so never takes the application's
/// signals.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

std::string error_text(int error);

/// Throws Error with Errc::system and the message "cannot <action>: <errno's text>".
[[noreturn]] void throw_system_error(std::string_view action);

/// Passes on the result of a system call, or throws if it is negative.
template <class Result>
Result checked(Result result, std::string_view action) {
  if (result < 0) throw_system_error(action);
  return result;
}

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// getpid(), without its system call.
pid_t cached_pid();

/// 64 bits from the kernel's generator.
std::uint64_t random_word();

/// Equal for processes that share a running kernel and a network namespace. Without /proc it is
/// random, so no other process seems to be on this node.
std::uint64_t node_id();

/// Writes "tagwire: <text>" to standard error as one line.
void warn(std::string_view text);

}  // namespace tagwire
