// A process that may crash or hang without taking its parent along.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/system.hpp"

namespace bench::check {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using Variables = std::map<std::string, std::string>;

Variables own_environment();

class Child {
 public:
  /// Its descriptor `channel` is a socket to us, and all else that it prints is kept. `changes`
  /// are made to our environment. If it cannot start, finish() says so.
  Child(std::vector<std::string> command, const Variables& changes, int channel,
        Clock::time_point deadline);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { stop(); }

  void write_line(const std::string& line) const;
  /// Nothing once it has closed the channel, or the deadline has passed.
  std::optional<std::string> read_line();
  /// Waits for its end, and kills it at the deadline. Empty if it succeeded; otherwise what
  /// happened, to follow "it".
  std::string finish();
  /// The last few KiB that it has printed.
  [[nodiscard]] std::string output() const;

 private:
  std::optional<int> await_status(Clock::time_point end);
  void stop();

  Clock::time_point deadline_;
  tagwire::Fd channel_;
  tagwire::Fd output_;
  std::string unread_;
  std::string start_failure_;
  pid_t pid_ = 0;
};

}  // namespace bench::check
