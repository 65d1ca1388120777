#include "tools/run/tree_protocol.hpp"

#include <fmt/core.h>

#include <sstream>

#include "lib/base/system.hpp"

namespace tagwire::run {
namespace {

/// The last number changes with any change to what the runner's processes say to each other.
constexpr std::string_view runner_version = "tagwire-run " TAGWIRE_VERSION "/2 ";

struct LetterHead {
  std::uint64_t number;
  Kind kind;
  Rank rank;
};

}  // namespace

std::string Secrets::to_line() const {
  return fmt::format("{}{} {} {}\n", runner_version, door, call, answer);
}

std::optional<Secrets> Secrets::from_line(std::string_view line) {
  if (!line.starts_with(runner_version)) return std::nullopt;
  std::istringstream words{std::string{line.substr(runner_version.size())}};
  Secrets secrets{};
  if (words >> secrets.door >> secrets.call >> secrets.answer) return secrets;
  return std::nullopt;
}

Secrets Secrets::draw() { return {random_word(), random_word(), random_word()}; }

std::string Secrets::call_text() const { return fmt::format("call {:016x}\n", call); }
std::string Secrets::answer_text() const { return fmt::format("answer {:016x}\n", answer); }

std::vector<std::byte> Adoption::serialize() const {
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(secrets));
  append(bytes, bytes_of(settings));
  append_texts(bytes, {endpoint.address, endpoint.port});
  append_texts(bytes, login);
  return bytes;
}

Adoption Adoption::parse(Frame frame) {
  const auto secrets = frame.take<Secrets>();
  const auto settings = frame.take<RelaySettings>();
  const Texts endpoint = take_texts(frame);
  return {secrets, settings, {endpoint.at(0), endpoint.at(1)}, take_texts(frame)};
}

std::vector<std::byte> Loss::serialize() const {
  std::vector<std::byte> bytes{static_cast<std::byte>(answered), static_cast<std::byte>(silent)};
  append(bytes, control::text_bytes(last_words));
  return bytes;
}

Loss Loss::parse(Frame frame) {
  return {frame.take<std::uint8_t>() != 0, frame.take<std::uint8_t>() != 0,
          std::string{control::as_text(frame.payload)}};
}

Letter::Letter(std::uint64_t number, Kind kind, Rank rank, Bytes payload) : number_(number) {
  append(bytes_, bytes_of(LetterHead{number, kind, rank}));
  append(bytes_, payload);
}

std::uint64_t Letter::open(Frame& frame) {
  const auto head = frame.take<LetterHead>();
  frame.kind = head.kind;
  frame.rank = head.rank;
  return head.number;
}

void Ledger::on_acknowledged(std::uint64_t number) {
  last_acknowledged_ = number;
  while (!unacknowledged_.empty() && unacknowledged_.front().number() <= number) {
    unacknowledged_.pop_front();
  }
}

void Ledger::on_received(std::uint64_t number, std::size_t bytes) {
  last_received_ = number;
  owed_bytes_ += sizeof(LetterHead) + bytes;
}

bool Ledger::take_debt(bool at_beat) {
  if (owed_bytes_ < (at_beat ? 1 : 4 * stream_window)) return false;
  owed_bytes_ = 0;
  return true;
}

}  // namespace tagwire::run
