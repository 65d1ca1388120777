// FNV-1a, for hashes on which nodes must agree whatever standard library they have.
#pragma once

#include <cstdint>

namespace tagwire {

/// `Word` has 32 or 64 bits. `bytes` is a range of chars or bytes.
template <class Word, class Range>
constexpr Word stable_hash(const Range& bytes) {
  constexpr bool wide = sizeof(Word) == 8;
  constexpr auto prime = static_cast<Word>(wide ? 0x100000001b3 : 0x1000193);
  auto hash = static_cast<Word>(wide ? 0xcbf29ce484222325 : 0x811c9dc5);
  for (const auto byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * prime;
  return hash;
}

}  // namespace tagwire
