// Moving data between memory and a file, from a position of the rank's view on. The view must have
// the capacity. Nothing here converts data, or takes a GPU's memory.
#pragma once

#include "lib/mpi/files/file.hpp"

namespace tagwire::mpi {

[[nodiscard]] Moved transfer_in_pieces(const File& file, Direction direction, std::size_t position,
                                       Elements data);

/// Takes no lock.
[[nodiscard, gnu::always_inline]] inline Moved transfer_through_view(const File& file,
                                                                     Direction direction,
                                                                     std::size_t position,
                                                                     const Elements& data) {
  if (!data.contiguous() || !file.view.contiguous())
    return transfer_in_pieces(file, direction, position, data);
  return transfer(file.fd.get(), direction, file.view.offset_of(position),
                  {data.data(), data.bytes()});
}

/// For a call of all ranks. Nothing if each should transfer its own data instead. It fails the call
/// if a rank is lost.
[[nodiscard]] std::optional<Moved> transfer_collectively(FileCall& call, Direction direction,
                                                         std::size_t position,
                                                         const Elements& data);
/// The first `bytes` of the data, if all ranks have chosen two phases or one is lost.
[[nodiscard]] Moved transfer_in_two_phases(FileCall& call, Direction direction,
                                           std::size_t position, const Elements& data,
                                           std::size_t bytes);

}  // namespace tagwire::mpi
