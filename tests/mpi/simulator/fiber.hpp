// A function on a stack of its own, which runs only while it is resumed.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <functional>

namespace tagwire::scale {

class Fiber {
 public:
  /// `body` must not throw, and must have returned before this is destroyed.
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Returns when the body yields or returns.
  void resume();
  void yield();
  [[nodiscard]] bool finished() const { return finished_; }

 private:
  static void enter();

  std::function<void()> body_;
  void* stack_;
  ucontext_t own_{};
  bool finished_ = false;
};

}  // namespace tagwire::scale
