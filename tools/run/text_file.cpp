#include "tools/run/text_file.hpp"

#include <array>
#include <fstream>
#include <sstream>

#include "lib/base/system.hpp"
#include "tools/run/hosts.hpp"

namespace tagwire::run {
namespace {

constexpr std::size_t largest_text_file = 8 << 20;

std::string contents_of(const std::string& path) {
  std::ifstream file{path, std::ios::binary};
  std::string text;
  for (std::array<char, 65536> chunk; file && text.size() <= largest_text_file;) {
    text.append(chunk.data(), file.read(chunk.data(), chunk.size()).gcount());
  }
  if (text.size() > largest_text_file) refuse("{} is too large for a list of hosts", path);
  if (!file.eof()) refuse("cannot read {}: {}", path, error_text(errno));
  if (text.find('\0') != std::string::npos) {
    refuse("{} is not plain text; save it as UTF-8, not UTF-16", path);
  }
  return text;
}

}  // namespace

void parse_lines(const std::string& path, const std::function<void(std::string_view)>& parse) {
  std::string text = contents_of(path);
  // Files that were joined together may have a byte-order mark each, and editors add no-break
  // spaces.
  for (const std::string_view blank : {"\xef\xbb\xbf", "\xc2\xa0"}) {
    for (auto at = text.find(blank); at != std::string::npos; at = text.find(blank, at)) {
      text.replace(at, blank.size(), blank.size(), ' ');
    }
  }
  std::istringstream lines{text};
  const char line_end = text.find('\n') != std::string::npos ? '\n' : '\r';
  int number = 0;
  for (std::string line; std::getline(lines, line, line_end);) {
    ++number;
    try {
      parse(std::string_view{line}.substr(0, line.find('#')));
    } catch (const std::invalid_argument& mistake) {
      refuse("{}:{}: {}", path, number, mistake.what());
    }
  }
}

}  // namespace tagwire::run
