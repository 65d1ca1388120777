// Info objects: keys and values, in the order that they were first set.
#pragma once

#include <mpi.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/mpi/handle_table.hpp"

namespace tagwire::mpi {

class Call;

struct Info {
  void set(std::string_view key, std::string_view value);
  /// Null if there is none.
  [[nodiscard]] const std::string* find(std::string_view key) const;

  std::vector<std::pair<std::string, std::string>> entries;
};

inline constinit HandleTable<MPI_Info, Info> infos;

/// Copies the hints that a call was given, which may be MPI_INFO_NULL. False as for Call's checks.
[[nodiscard]] bool check_hints(Call& call, MPI_Info handle, Info& hints);
/// The same without a call to fail. Nothing if the handle is invalid.
std::optional<Info> find_hints(MPI_Info handle);
/// Ends a call that makes an info object.
int give_info(Call& call, Info info, MPI_Info* handle);

}  // namespace tagwire::mpi
