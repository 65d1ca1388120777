// How MPI's ranks, tags and statuses map to the queue's.
#pragma once

#include <cstdint>

#include "lib/mpi/call.hpp"
#include "lib/mpi/status_layout.hpp"

namespace tagwire::mpi {

/// The sender's rank in the communicator travels above the tag, so a status needs no translation.
constexpr Tag make_tag(int source, int tag) {
  return Tag{std::uint64_t{static_cast<std::uint32_t>(source)} << 32 |
             static_cast<std::uint32_t>(tag)};
}

inline constexpr Status empty_status{.tag = make_tag(MPI_ANY_SOURCE, MPI_ANY_TAG)};
inline constexpr Status proc_null_status{.tag = make_tag(MPI_PROC_NULL, MPI_ANY_TAG)};

/// Where a send goes, or what a receive accepts.
struct Envelope {
  Rank peer = MPI_PROC_NULL;
  Pattern pattern{Tag{}};

  [[nodiscard]] bool proc_null() const { return peer == MPI_PROC_NULL; }
  [[nodiscard]] Label label() const { return {pattern.tag, pattern.context}; }
};

[[nodiscard, gnu::always_inline]] inline bool check_destination(auto& call, int destination,
                                                                int tag, Envelope& envelope) {
  const Communicator& communicator = call.communicator();
  if (!call.check_tag(tag)) return false;
  Rank peer = 0;
  if (!communicator.find_queue_rank(destination, peer)) [[unlikely]] {
    return destination == MPI_PROC_NULL ? call.accept_proc_null()
                                        : call.check_rank(destination, "destination");
  }
  envelope = {peer,
              {Tag{communicator.source_bits() | static_cast<std::uint32_t>(tag)},
               communicator.point_to_point_context()}};
  return true;
}

[[nodiscard, gnu::always_inline]] inline bool check_source(auto& call, int source, int tag,
                                                           Envelope& envelope) {
  const Communicator& communicator = call.communicator();
  if (Rank peer = 0; tag >= 0 && communicator.find_queue_rank(source, peer)) [[likely]] {
    envelope = {peer, {make_tag(source, tag), communicator.point_to_point_context()}};
    return true;
  }
  const bool open_source = source == MPI_ANY_SOURCE;
  const bool open_tag = tag == MPI_ANY_TAG;
  if (tag < 0 && !open_tag) {
    return call.reject(MPI_ERR_TAG, "tag {} is negative and not MPI_ANY_TAG", tag);
  }
  if (source == MPI_PROC_NULL) [[unlikely]]
    return call.accept_proc_null();
  if (!open_source && !call.check_rank(source, "source")) return false;
  if (!call.accept_wildcard(open_source)) return false;
  const auto ignore = static_cast<std::uint64_t>(make_tag(open_source ? -1 : 0, open_tag ? -1 : 0));
  envelope = {open_source ? any_source : communicator.queue_rank(source),
              {make_tag(source, tag), communicator.point_to_point_context(), ignore}};
  return true;
}

/// Fills in all but MPI_ERROR, which belongs to the calls that complete several requests.
inline void describe_in(MPI_Status* out, const Status& status) {
  if (out == MPI_STATUS_IGNORE) return;
  const auto tag = static_cast<std::uint64_t>(status.tag);
  out->MPI_SOURCE = static_cast<int>(tag >> 32);
  out->MPI_TAG = static_cast<int>(tag);
  set_length_in(*out, status.length);
  out->MPI_internal[cancelled_word] = status.error == Errc::cancelled ? 1 : 0;
}

/// Ends a call that completes one operation.
inline int report(Call& call, const Status& status, MPI_Status* out) {
  describe_in(out, status);
  return status.error == Errc::cancelled || call.check(status) ? MPI_SUCCESS : call.error();
}

}  // namespace tagwire::mpi
