// The simulator's `operator new`, which counts what the library holds and caps the total.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tagwire::scale::heap {

/// Beyond this the program ends, and says why.
inline constexpr std::int64_t limit = std::int64_t{4} << 30;

/// Only differences mean something, since unbacked arrays are never taken off.
std::int64_t bytes();

/// An address that no memory is behind, for a buffer that is planned with and never touched.
std::byte* unbacked(std::size_t bytes);

/// From now on `new[]` gives such addresses for arrays of at least so many bytes.
void leave_unbacked_from(std::size_t bytes);

}  // namespace tagwire::scale::heap
