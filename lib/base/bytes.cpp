#include "lib/base/bytes.hpp"

namespace tagwire {

void copy_many_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  // From about 2 KiB glibc uses `rep movsb`, which on AMD's cores fetches the lines of another
  // core's cache at half the speed of its vector loop.
  constexpr std::size_t piece = 2048;
  for (; size > piece; size -= piece, to += piece, from += piece) {
    std::size_t opaque = piece;
    asm("" : "+r"(opaque));  // Or the compiler would put its own `rep movs` here.
    std::memcpy(to, from, opaque);
  }
  std::memcpy(to, from, size);
}

}  // namespace tagwire
