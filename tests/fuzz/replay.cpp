// Runs the fuzzer's entry point without libFuzzer: on the files named, or else on seeded inputs.
#include <fmt/core.h>

#include <fstream>
#include <iterator>
#include <random>

#include "tests/fuzz/targets.hpp"

int main(int argc, char** argv) {
  constexpr int seeded_inputs = 3000;
  const int count = argc > 1 ? argc - 1 : seeded_inputs;
  for (int i = 1; i <= count; ++i) {
    std::vector<std::uint8_t> input;
    if (argc > 1) {
      std::ifstream file{argv[i], std::ios::binary};
      tagwire::fuzz::require(file.is_open(), "the input can be read");
      input.assign(std::istreambuf_iterator<char>{file}, {});
    } else {
      std::mt19937 random(i);
      input.resize(random() % 1024);
      for (std::uint8_t& byte : input) byte = static_cast<std::uint8_t>(random());
    }
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
  fmt::print("{} inputs passed\n", count);
}
