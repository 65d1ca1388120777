// A file for each stream of each rank: --output-filename.
#pragma once

#include <filesystem>
#include <map>
#include <string_view>

#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

/// The files are DIRECTORY/rank.NN/stdout and stderr, as Open MPI 4 has them.
class OutputFiles {
 public:
  /// Creates or empties them all. Throws Error.
  OutputFiles(std::filesystem::path directory, Rank ranks);

  /// No bytes mark the end of that stream. Throws Error.
  void add(Rank rank, Stream stream, std::string_view bytes);

 private:
  [[nodiscard]] std::filesystem::path path_of(Rank rank, Stream stream) const;

  std::filesystem::path directory_;
  std::size_t digits_;
  std::map<std::pair<Rank, Stream>, Fd> open_;
};

}  // namespace tagwire::run
