// What the simulated ranks have in place of a Queue.
#pragma once

#include <array>

#include "tagwire/queue.hpp"

namespace tagwire::scale {

/// No Queue is ever made here, so a method that has not been replaced faults on a null pointer.
inline Queue* stand_in_queue() {
  alignas(Queue) static std::array<std::byte, sizeof(Queue)> zeros{};
  return reinterpret_cast<Queue*>(zeros.data());
}

}  // namespace tagwire::scale
