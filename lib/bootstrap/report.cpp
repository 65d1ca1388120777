#include "lib/bootstrap/report.hpp"

#include "lib/bootstrap/control.hpp"

namespace tagwire::control {
namespace {

struct Head {
  std::uint64_t activity;
  std::uint32_t round;
  std::uint32_t stuck;
};

struct LineHead {
  Rank peer;
  std::uint32_t flags;  ///< The lowest bit says `awaited`, and the rest is `job` + 1.
  std::uint32_t length;
};

}  // namespace

std::vector<std::byte> Report::serialize() const {
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(Head{activity, round, stuck ? 1U : 0U}));
  for (const Line& line : lines) {
    const auto length = static_cast<std::uint32_t>(line.text.size());
    const auto flags = static_cast<std::uint32_t>(line.job + 1) << 1 | (line.awaited ? 1U : 0U);
    append(bytes, bytes_of(LineHead{line.peer, flags, length}));
    append(bytes, text_bytes(line.text));
  }
  return bytes;
}

Report Report::parse(Bytes bytes) {
  Frame frame{Kind::report, 0, bytes};
  const auto head = frame.take<Head>();
  Report report{head.round, head.stuck != 0, head.activity, {}};
  while (!frame.payload.empty()) {
    const auto line = frame.take<LineHead>();
    report.lines.push_back({std::string{frame.take_text(line.length)}, line.peer,
                            (line.flags & 1) != 0, static_cast<std::int32_t>(line.flags >> 1) - 1});
  }
  return report;
}

}  // namespace tagwire::control
