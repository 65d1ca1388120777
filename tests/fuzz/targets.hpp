// What the fuzzer runs. Each aborts if a promise is broken.
#pragma once

#include "tests/fuzz/script.hpp"

namespace tagwire::fuzz {

/// Datagrams, messages, local calls and the passing of time, all for one engine.
void play_job(Script& script);
void play_regions(Script& script);

}  // namespace tagwire::fuzz

/// The first byte picks play_job() or one of the parsers.
extern "C" int LLVMFuzzerTestOneInput(  // NOLINT(readability-identifier-naming)
    const std::uint8_t* data, std::size_t size);
