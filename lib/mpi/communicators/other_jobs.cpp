#include "lib/mpi/communicators/other_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "lib/runtime/strangers.hpp"

namespace tagwire::mpi {

class StrangerHold {
 public:
  explicit StrangerHold(Ranks group) : group_(std::move(group)) {
    for (const Rank process : group_) strangers_.hold(process);
  }
  StrangerHold(const StrangerHold&) = delete;
  StrangerHold& operator=(const StrangerHold&) = delete;
  ~StrangerHold() {
    for (const Rank process : group_) strangers_.release(process);
  }

 private:
  detail::Strangers strangers_ = strangers();  ///< A later session may join the job anew.
  Ranks group_;
};

detail::Strangers strangers() { return detail::Strangers{own_job()}; }

std::shared_ptr<const StrangerHold> hold_strangers(const Ranks& group) {
  if (!runtime.meets_strangers) return nullptr;
  bool any = false;
  group.for_each_range([&](const Ranks::Range& range) {
    any |= is_stranger(std::max(range.first, range[range.size - 1]));
  });
  return any ? std::make_shared<StrangerHold>(group) : nullptr;
}

bool comes_before(Rank one, Rank other) {
  if (!is_stranger(one) && !is_stranger(other)) return one < other;
  return strangers().identity_of(one) < strangers().identity_of(other);
}

NodeLayout layout_across_jobs(const Ranks& group) {
  std::vector<std::uint64_t> keys;
  keys.reserve(group.size());
  for (const Rank process : group) keys.push_back(strangers().node_key(process));
  return {group.size(), [&](int rank) { return keys[rank]; }};
}

std::string name_of_process(Rank process) {
  return is_stranger(process) ? strangers().name_of(process)
                              : fmt::format("world rank {}", process);
}

}  // namespace tagwire::mpi
