#include "lib/base/system.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/stat.h>

#include <cstdio>
#include <fstream>
#include <mutex>
#include <set>
#include <system_error>

#include "lib/base/hash.hpp"
#include "tagwire/types.hpp"

namespace tagwire {
namespace {

struct Uninherited {
  std::mutex mutex;
  std::set<Fd*> descriptors;
};

/// Never destroyed, since a static queue may outlive any other static object.
Uninherited& uninherited() {
  static Uninherited* const all = [] {
    pthread_atfork([] { uninherited().mutex.lock(); }, [] { uninherited().mutex.unlock(); },
                   [] {
                     for (Fd* fd : uninherited().descriptors) fd->reset();
                     uninherited().mutex.unlock();
                   });
    return new Uninherited;
  }();
  return *all;
}

}  // namespace

UninheritedFd::UninheritedFd(Fd fd) : Fd(std::move(fd)) {
  const std::lock_guard lock{uninherited().mutex};
  uninherited().descriptors.insert(this);
}

UninheritedFd::~UninheritedFd() {
  const std::lock_guard lock{uninherited().mutex};
  uninherited().descriptors.erase(this);
}

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

std::string error_text(int error) { return std::generic_category().message(error); }

void throw_system_error(std::string_view action) {
  const int error = errno;
  throw Error(Errc::system, fmt::format("cannot {}: {}", action, error_text(error)));
}

pid_t cached_pid() {
  static pid_t pid = 0;
  [[maybe_unused]] static const int registered =
      (pid = getpid(), pthread_atfork(nullptr, nullptr, [] { pid = getpid(); }));
  return pid;
}

std::uint64_t random_word() {
  std::uint64_t word = 0;
  checked(uninterrupted([&] { return getrandom(&word, sizeof word, 0); }), "get random bytes");
  return word;
}

std::uint64_t node_id() {
  std::string boot;
  struct stat network {};
  if (!(std::ifstream{"/proc/sys/kernel/random/boot_id"} >> boot) ||
      stat("/proc/thread-self/ns/net", &network) != 0) {
    static const std::uint64_t unique = random_word();
    return unique;
  }
  return stable_hash<std::uint64_t>(fmt::format("{} {}", boot, network.st_ino));
}

void warn(std::string_view text) { std::fputs(fmt::format("tagwire: {}\n", text).c_str(), stderr); }

}  // namespace tagwire
