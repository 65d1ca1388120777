// TW_FAULT makes the network under the strict provider misbehave, in each way that it lists:
//   unreachable  no connection is made, and nothing is sent
//   corrupt      the last byte of each long frame is wrong
//   crash        a read kills the process
//   hold         the tenth message waits until its sender has stopped sending
//   jump         the tenth message claims to be far ahead
#pragma once

#include <rdma/fi_endpoint.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

namespace faults {

inline const char* const chosen = std::getenv("TW_FAULT");
inline bool is(std::string_view name) {
  return chosen != nullptr && std::string_view{chosen}.find(name) != std::string_view::npos;
}
inline bool unreachable() { return is("unreachable"); }

inline void corrupt(std::span<char> frame) {
  if (is("corrupt") && frame.size() > 2000) frame.back() ^= 1;
}

inline void on_read() {
  if (is("crash")) std::raise(SIGKILL);
}

/// The process has one queue, whose lock guards this.
inline struct {
  std::vector<char> frame;
  fid_ep* endpoint;
  fi_addr_t to;
  int quiet_polls;
} held;

inline ssize_t inject(const fi_ops_msg& real, fid_ep* endpoint, std::span<const char> frame,
                      fi_addr_t to) {
  if (unreachable()) return -FI_EAGAIN;
  if (!is("hold") && !is("jump")) return real.inject(endpoint, frame.data(), frame.size(), to);
  std::array<std::uint32_t, 3> words{};  // Type, connection and sequence.
  std::memcpy(words.data(), frame.data(), sizeof words);
  held.quiet_polls = 0;
  if (words[0] != 1 || words[2] != 10) return real.inject(endpoint, frame.data(), frame.size(), to);
  std::vector<char> copy(frame.begin(), frame.end());
  if (is("hold")) {
    held = {copy, endpoint, to, 0};
    return 0;
  }
  words[2] += 512;
  std::memcpy(copy.data(), words.data(), sizeof words);
  return real.inject(endpoint, copy.data(), copy.size(), to);
}

inline void on_poll(const fi_ops_msg& real) {
  if (held.frame.empty() || ++held.quiet_polls < 1000) return;
  if (real.inject(held.endpoint, held.frame.data(), held.frame.size(), held.to) == 0)
    held.frame.clear();
}

}  // namespace faults
