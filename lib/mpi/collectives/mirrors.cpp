#include "lib/mpi/collectives/mirrors.hpp"

#include "lib/mpi/datatypes/any_memory.hpp"

namespace tagwire::mpi {

void Mirrors::packed(Elements& data, Use use) {
  if (!on_gpu(data)) return;
  const Elements mirror = schedule_.scratch_bytes(data.bytes());
  schedule_.copy(data, mirror);
  if (use == Use::output) stores_.emplace_back(mirror, data);
  data = mirror;
}

// Parts that follow each other share a mirror, and so a copy.
void Mirrors::packed(Parts& parts, int ranks, Use use) {
  if (!parts.is_listed()) {
    Elements whole = parts.whole(ranks);
    if (!on_gpu(whole)) return;
    packed(whole, use);
    parts = Parts::repeating(whole.slice(0, parts[0].bytes()));
    return;
  }
  const std::span list = schedule_.scratch_array<Elements>(ranks);
  for (int first = 0, end = 0; first < ranks; first = end) {
    Elements run = parts[first].slice(0, 0);
    for (; end < ranks && same_memory(parts[end], run.slice(run.count(), 0)); ++end) {
      list[end] = parts[end];
      run = run.slice(0, run.count() + list[end].count());
    }
    if (!on_gpu(run)) continue;
    packed(run, use);
    std::size_t offset = 0;
    for (Elements& part : list.subspan(first, end - first)) {
      part = run.slice(offset, part.bytes());
      offset += part.bytes();
    }
  }
  parts = Parts::listed(list);
}

void Mirrors::operand(Elements& data) {
  if (!on_gpu(data)) return;
  const Elements mirror = schedule_.scratch(data.count(), data.type());
  schedule_.copy(std::exchange(data, mirror), mirror);
}

void Mirrors::result(Elements& room) {
  if (!on_gpu(room)) return;
  const Elements mirror = schedule_.scratch(room.count(), room.type());
  stores_.emplace_back(mirror, std::exchange(room, mirror));
}

void Mirrors::plan_stores() {
  if (!stores_.empty()) schedule_.fence();
  for (const auto& [mirror, buffer] : stores_) schedule_.copy(mirror, buffer);
}

void plan_with_mirrors(Schedule& schedule, const std::function<void(Mirrors&)>& substitute,
                       const std::function<void(Schedule&)>& plan) {
  Mirrors mirrors{schedule};
  substitute(mirrors);
  plan(schedule);
  mirrors.plan_stores();
}

}  // namespace tagwire::mpi
