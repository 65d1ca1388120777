// What a process holds, before and after others have come and gone.
#pragma once

#include <gtest/gtest.h>
#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>

namespace tagwire::test {

struct Holdings {
  static Holdings now() {
    Holdings held{};
    held.descriptors = std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
    std::ifstream maps{"/proc/self/maps"};
    for (std::string line; std::getline(maps, line);) {
      held.mappings += line.find("rw-s") != std::string::npos ? 1 : 0;
    }
    const auto heap = mallinfo2();
    held.heap = static_cast<long>(heap.uordblks + heap.hblkhd);
    return held;
  }

  long descriptors;
  long mappings;  ///< Shared ones.
  long heap;
};

inline long number_in(const char* variable, long otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::strtol(text, nullptr, 10) : otherwise;
}

/// `come_and_go(n)` has so many guests, and returns once they are forgotten. TW_GUESTS is how many
/// are counted, and TW_HEAP_SLACK how far the heap may grow meanwhile.
/// `agree` makes the verdict common to all hosts.
template <class ComeAndGo, class Agree = std::identity>
void expect_no_growth(const ComeAndGo& come_and_go, const Agree& agree = {}) {
  const auto guests = static_cast<int>(number_in("TW_GUESTS", 4));
  come_and_go(std::min(guests, 24));
  const long slack = number_in("TW_HEAP_SLACK", 8 << 20);
  // A pool may take one more block, but only a leak shows every time.
  for (int tries = 0; tries < 4; ++tries) {
    const Holdings before = Holdings::now();
    come_and_go(guests);
    const Holdings after = Holdings::now();
    std::printf("%d guests left %ld descriptors, %ld mappings and %ld bytes\n", guests,
                after.descriptors - before.descriptors, after.mappings - before.mappings,
                after.heap - before.heap);
    EXPECT_LE(after.descriptors, before.descriptors);
    EXPECT_LE(after.mappings, before.mappings);
    if (agree(after.heap - before.heap <= slack)) return;
  }
  ADD_FAILURE() << "the heap keeps growing";
}

}  // namespace tagwire::test
