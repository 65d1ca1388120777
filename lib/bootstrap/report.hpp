// What a rank tells tagwire-run of its waiting.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/bytes.hpp"
#include "tagwire/types.hpp"

namespace tagwire::control {

struct Report {
  /// A sentence that lacks its subject, as "waits for a message from rank {} with tag 7".
  struct Line {
    static constexpr std::string_view peer_mark = "{}";

    std::string text;
    Rank peer = any_source;  ///< Takes the place of the mark, if there is one.
    bool awaited = false;    ///< The rank cannot go on without that peer.
    std::int32_t job = -1;   ///< The number of the peer's job, unless that is the rank's own.
  };

  /// Throws Error.
  static Report parse(Bytes bytes);
  [[nodiscard]] std::vector<std::byte> serialize() const;

  std::uint32_t round = 0;  ///< Of the question; zero if there was none.
  /// It waits with no timeout, has nothing in flight, and only another rank can change that.
  bool stuck = false;
  /// Two reports with the same number are of one wait, with no event in between.
  std::uint64_t activity = 0;
  std::vector<Line> lines;
};

}  // namespace tagwire::control
