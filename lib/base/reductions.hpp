// The loops that combine two arrays element by element, for collectives and atomic operations.
#pragma once

#include <cstddef>

#include "tagwire/region.hpp"

namespace tagwire {

#ifdef __SIZEOF_FLOAT128__
using Float128 = __float128;
#else
using Float128 = long double;
#endif

template <class Value, class Index>
struct Pair {
  Value value;
  Index index;
};

/// result[i] = left[i] op right[i]. `result` is one of the operands or overlaps neither.
using Reduction = void(const void* left, const void* right, void* result, std::size_t count);

/// The best for this processor. Null if `op` does no arithmetic on such elements.
[[nodiscard]] Reduction* find_reduction(AtomicOp op, Element element);

}  // namespace tagwire
