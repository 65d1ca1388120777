// What an adapter understands of frames: layers, checksums, flow rules and hashes.
#pragma once

#include "objects.hpp"

namespace model {

/// Offsets in a frame; zero for what it lacks.
struct Layers {
  explicit Layers(const Frame& frame);

  struct Packet {
    std::size_t ip = 0;
    std::size_t udp = 0;
  };
  [[nodiscard]] const Packet& innermost() const { return gre != 0 ? inner : outer; }

  Packet outer;
  std::size_t gre = 0;
  Packet inner;
};

/// `flags` are those of a WQE.
void fill_checksums(Frame& frame, std::uint8_t flags);
/// The status byte of a CQE.
std::uint8_t check_checksums(const Frame& frame);

bool matches(const Rule& rule, const Frame& frame);
std::uint32_t hash_of(const Hasher& hasher, const Frame& frame);

}  // namespace model
