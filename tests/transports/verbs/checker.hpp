// What the parts of libchecker.so share. checker.cpp keeps the books, and the others make Soft-RoCE
// act as other devices and kernels do.
#pragma once

#include <dlfcn.h>
#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <cstdio>
#include <cstdlib>
#include <string>

namespace checker {

[[noreturn]] inline void fault(const std::string& message) {
  fmt::print(stderr, "checker: {}\n", message);
  std::abort();
}

inline bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libibverbs.so.1", RTLD_NOW), name));
}
#define REAL(function) checker::real<decltype(function)>(#function)

/// The checked ibv_poll_cq().
int poll_cq(ibv_cq* cq, int most, ibv_wc* completions);

// checker_faults.cpp
/// Sets errno if so.
bool has_failed(ibv_device* device);
bool is_down(ibv_context* context);
/// The errno with which the device refuses to move the pair to this state, or 0.
int refusal(ibv_qp* qp, ibv_qp_state state);
void equip(ibv_context* context);
void enrol(ibv_qp* qp);
void dismiss(ibv_qp* qp);

// checker_connectx.cpp
void add_thread_domains(ibv_context* context);
/// ibv_create_qp(), also on a parent domain.
ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attributes);

/// Spans what a provider would do without a lock for a queue pair of a thread domain.
class Unlocked {
 public:
  explicit Unlocked(ibv_qp* qp);
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  struct Room* room_ = nullptr;
};

}  // namespace checker
