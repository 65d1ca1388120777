// What the fake kernel has made for one open device, and what the adapter works on.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <optional>
#include <span>
#include <vector>

namespace model {

using Frame = std::vector<std::uint8_t>;

/// An adapter would answer with an error completion, or not at all. Recovery must not hide a fault.
inline void require(bool condition, const char* otherwise) {
  if (condition) return;
  std::fprintf(stderr, "mlx5 model: %s\n", otherwise);
  std::abort();
}

/// The TW_MODEL_ variables, which tests/with-mlx5-model lists.
inline long knob(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atol(value) : 0;
}

/// A big-endian field.
inline std::uint64_t field(const std::uint8_t* at, std::size_t size) {
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < size; ++i) value = value << 8 | at[i];
  return value;
}
inline void set_field(std::uint8_t* at, std::size_t size, std::uint64_t value) {
  for (; size > 0; value >>= 8) at[--size] = static_cast<std::uint8_t>(value);
}

struct Ring {
  [[nodiscard]] std::uint32_t record(int word) const {
    return be32toh(__atomic_load_n(records + word, __ATOMIC_ACQUIRE));
  }

  std::uint8_t* memory = nullptr;
  std::uint32_t* records = nullptr;
  std::uint32_t size = 0;
  std::uint32_t done = 0;
};

struct CompletionQueue : Ring {
  std::uint64_t user_handle = 0;
  int channel = -1;
  std::uint32_t events = 0;
};

struct WorkQueue : Ring {
  std::uint32_t completions = 0;
  std::uint32_t number = 0;
  std::uint32_t user_index = 0;
  bool ready = false;
  bool broken = false;
  bool counted_apart = false;
  std::uint32_t out_of_buffer = 0;
};

struct Hasher {
  std::uint32_t table;
  std::uint64_t fields;
  std::vector<std::uint8_t> key;
};

struct Rule {
  struct Spec {
    std::uint32_t type;
    std::vector<std::uint8_t> value;
    std::vector<std::uint8_t> mask;
  };
  std::uint32_t target;
  std::vector<Spec> specs;
};

struct Region {
  std::uint64_t start;
  std::uint64_t length;
  bool writable;
};

/// All maps are by handle, which is also the key of a region and the number of a queue. Two
/// contexts that are used alike get the same ones.
struct Context {
  std::uint32_t next_handle = 0x100;
  std::vector<int> descriptors;  ///< Our ends of its pipes.
  std::map<int, int> channels;   ///< From their end to ours.
  std::map<std::uint32_t, Region> regions;
  std::map<std::uint32_t, CompletionQueue> completions;
  std::map<std::uint32_t, ibv_qp_state> states;
  std::map<std::uint32_t, WorkQueue> senders;
  std::map<std::uint32_t, WorkQueue> receivers;
  std::map<std::uint32_t, std::vector<std::uint32_t>> tables;
  std::map<std::uint32_t, Hasher> hashers;
  std::map<std::uint32_t, Rule> rules;
};

}  // namespace model
