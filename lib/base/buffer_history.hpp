// What a sender remembers of the large buffers that it has lately sent. It only guides choices of
// speed, so it may forget or be wrong.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/base/bytes.hpp"

namespace tagwire {

class BufferHistory {
 public:
  struct Use {
    bool unchanged;         ///< Judged by a few of its words.
    bool earns_huge_pages;  ///< Once for a buffer, when it has been sent enough to repay them.
  };

  /// `buffer` has at least 8 bytes. `peer` is any value that tells the peers apart.
  Use note(Bytes buffer, std::uint64_t peer);

 private:
  struct Record {
    std::uint64_t identity = 0;
    std::uint64_t digest = 0;
    std::uint64_t sends = 0;
  };

  std::vector<Record> records_;
};

}  // namespace tagwire
