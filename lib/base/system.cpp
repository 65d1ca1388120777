#include "lib/base/system.hpp"

#include <fmt/core.h>
#include <sys/random.h>

#include <cstdio>
#include <system_error>

#include "tagwire/types.hpp"

namespace tagwire {

std::string error_text(int error) { return std::generic_category().message(error); }

void throw_system_error(std::string_view action) {
  const int error = errno;
  throw Error(Errc::system, fmt::format("cannot {}: {}", action, error_text(error)));
}

std::uint64_t random_word() {
  std::uint64_t word = 0;
  checked(uninterrupted([&] { return getrandom(&word, sizeof word, 0); }), "get random bytes");
  return word;
}

void warn(std::string_view text) { std::fputs(fmt::format("tagwire: {}\n", text).c_str(), stderr); }

}  // namespace tagwire
