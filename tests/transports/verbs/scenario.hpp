// What the scenarios share. They run one to a process: in the guest, and some also on ofi.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <memory>
#include <string>

#include "tests/queue/harness.hpp"
#include "tests/queue/payload.hpp"

namespace tagwire::test {

using Clock = std::chrono::steady_clock;

inline bool setting_is(const char* name, std::string_view value) {
  const char* found = std::getenv(name);
  return found != nullptr && found == value;
}
inline bool on_ud() { return setting_is("TAGWIRE_TRANSPORTS", "ud"); }

inline testing::AssertionResult succeeded(const Queue& queue, const Status& status) {
  if (status.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << queue.explain(status);
}

inline std::uint64_t count_of(const Queue& queue, std::string_view name) {
  for (const Counter& each : queue.counters()) {
    if (each.name == name) return each.value;
  }
  ADD_FAILURE() << "there is no counter " << name;
  return 0;
}

inline void run_command(const char* command) { ASSERT_EQ(std::system(command), 0) << command; }

/// Calls one of the functions by which libchecker.so injects faults.
template <class Result = void, class... Arguments>
Result call_checker(const char* name, Arguments... arguments) {
  auto* function = reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name));
  if (function == nullptr) throw std::logic_error("the checker is not preloaded");
  return function(arguments...);
}

/// The two ranks of a job swap a message.
inline void trade(const SendBuffer& out, const RecvBuffer& in) {
  Request send = queue().isend(next(), Tag{}, out);
  EXPECT_TRUE(succeeded(queue(), queue().recv(previous(), Tag{}, in)));
  EXPECT_TRUE(succeeded(queue(), queue().wait(send)));
}

/// TW_DEVICE stands in for both of the guest's devices.
inline std::unique_ptr<Queue> queue_on(const char* device) {
  const char* stand_in = std::getenv("TW_DEVICE");
  setenv("TAGWIRE_DEVICES", stand_in != nullptr ? stand_in : device, 1);
  return std::make_unique<Queue>();
}

/// A queue at each end of the link, so that one thread decides the order of events.
struct BothEnds {
  static constexpr Rank other = 1;

  BothEnds() {
    EXPECT_EQ(near->connect(far->address()), other);
    EXPECT_EQ(far->connect(near->address()), other);
  }
  /// These are not yet connected.
  BothEnds(std::unique_ptr<Queue> its_near, std::unique_ptr<Queue> its_far)
      : near(std::move(its_near)), far(std::move(its_far)) {}

  /// Never sleeps.
  template <class Ready>
  void run_until(const Ready& ready) const {
    while (!ready()) {
      far->progress();
      near->progress();
    }
  }

  /// From the far end to the near one.
  void carry(const SendBuffer& out, const RecvBuffer& in) const {
    const Request receive = near->irecv(other, Tag{}, in);
    const Request send = far->isend(other, Tag{}, out);
    run_until([&] { return send.done() && receive.done(); });
    EXPECT_TRUE(succeeded(*far, send.status()));
    EXPECT_TRUE(succeeded(*near, receive.status()));
  }

  std::unique_ptr<Queue> near = queue_on("rxe0");
  std::unique_ptr<Queue> far = queue_on("rxe1");
};

}  // namespace tagwire::test
