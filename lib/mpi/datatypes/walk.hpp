// Going through a type's copy plan, from any byte of the message on. A visitor has these:
//
//   left()                   How many more bytes it wants.
//   piece(at, length)        Takes a block, or a part of one.
//   blocks(at, run, count)   Takes so many whole blocks of a run that has no inner type.
#pragma once

#include <algorithm>

#include "lib/mpi/datatypes/datatype.hpp"

namespace tagwire::mpi {

/// The run that has that byte of an element, and those after it.
inline std::span<const Run> plan_from(const Datatype& type, std::size_t byte) {
  return {std::ranges::upper_bound(type.plan, byte, {}, &Run::before) - 1, type.plan.end()};
}

template <class Visitor>
void walk_run(const Run& run, std::uintptr_t origin, std::size_t skip, Visitor& visitor);

template <class Visitor>
void walk_element(const Datatype& type, std::uintptr_t origin, std::size_t skip, Visitor& visitor) {
  const std::span<const Run> runs = skip > 0 ? plan_from(type, skip) : type.plan;
  skip -= runs.front().before;
  for (auto it = runs.begin(); it != runs.end() && visitor.left() > 0; ++it)
    walk_run(*it, origin, std::exchange(skip, 0), visitor);
}

/// Goes on from byte `skip` of the run until it ends, or the visitor wants no more.
template <class Visitor>
void walk_run(const Run& run, std::uintptr_t origin, std::size_t skip, Visitor& visitor) {
  std::size_t block = 0;
  if (skip >= run.length) {
    block = skip / run.length;
    skip %= run.length;
  }
  std::uintptr_t at = origin + run.offset + block * run.stride;
  while (block < run.count && visitor.left() > 0) {
    const std::size_t left = visitor.left();
    std::size_t blocks = 1;
    if (run.inner != nullptr) {
      walk_element(*run.inner, at, skip, visitor);
    } else if (skip > 0 || run.count == 1 || left < run.length) {
      visitor.piece(at + skip, std::min(run.length - skip, left));
    } else {
      blocks = run.count - block;
      if (blocks * run.length > left) blocks = left / run.length;
      visitor.blocks(at, run, blocks);
    }
    skip = 0;
    block += blocks;
    at += blocks * run.stride;
  }
}

}  // namespace tagwire::mpi
