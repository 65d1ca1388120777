#include "lib/mpi/bindings/scratch.hpp"

#include <cstdio>
#include <cstdlib>
#include <utility>

namespace tagwire::mpi {
namespace {

/// A callback may make a call of its own, so there are a few.
struct Spares {
  std::array<Spare, 4> kept;
  std::size_t taken;
};
constinit thread_local Spares spares{};

/// Apart from `spares`, which an exit handler may still use after this has gone.
struct SparesOwner {
  ~SparesOwner() {
    for (Spare& each : spares.kept) std::free(std::exchange(each, {}).memory);
  }
};

}  // namespace

Spare Spare::take(std::size_t bytes) {
  const std::size_t depth = spares.taken++;
  Spare spare = depth < spares.kept.size() ? std::exchange(spares.kept[depth], {}) : Spare{};
  if (spare.size >= bytes) return spare;
  thread_local const SparesOwner owner;
  std::free(spare.memory);
  spare = {std::malloc(bytes), bytes};
  if (spare.memory != nullptr) return spare;
  std::fprintf(stderr, "tagwire: there is no memory to translate an array of %zu bytes\n", bytes);
  std::abort();
}

void Spare::give_back(Spare spare) {
  const std::size_t depth = --spares.taken;
  std::free(depth < spares.kept.size() ? std::exchange(spares.kept[depth], spare).memory
                                       : spare.memory);
}

}  // namespace tagwire::mpi
