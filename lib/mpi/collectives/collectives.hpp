// Blocking collectives on plain bytes, for the library's own use (such as making communicators).
// Each returns its first failure, for Call::check.
#pragma once

#include <cstdint>
#include <type_traits>

#include "lib/base/bytes.hpp"
#include "tagwire/types.hpp"

namespace tagwire::mpi {

class Communicator;
class Schedule;

Status barrier(Communicator& comm);
/// `all` has room for every rank's `mine`, in rank order. See run_blocking() for `earlier`.
Status allgather(Communicator& comm, Bytes mine, MutableBytes all, const Status& earlier = {});
/// The same among the ranks of each node.
Status allgather_on_node(Communicator& comm, Bytes mine, MutableBytes all,
                         const Status& earlier = {});

/// Replaces each 64-bit word by the least that any rank has there. That is how ranks settle things
/// without each hearing from all.
Status find_least(Communicator& comm, MutableBytes words, const Status& earlier = {});
void plan_least(Schedule& schedule, MutableBytes words);
/// A word with which a rank leaves the result to the others.
inline constexpr std::uint64_t abstention = ~std::uint64_t{0};

template <class Value>
MutableBytes words_of(Value& value) {
  static_assert(std::has_unique_object_representations_v<Value> &&
                alignof(Value) == alignof(std::uint64_t));
  return std::as_writable_bytes(std::span{&value, 1});
}

}  // namespace tagwire::mpi
