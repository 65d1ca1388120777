#include "lib/bootstrap/control.hpp"

#include <fmt/core.h>

namespace tagwire::control {
namespace {

struct Header {
  Kind kind;
  Rank rank;
  std::uint32_t length;
};
static_assert(sizeof(Header) == 12);

void check_length(std::size_t length, Errc error) {
  if (length <= max_payload) return;
  throw Error(error, fmt::format("a control message of {} bytes is over the limit of {}", length,
                                 max_payload));
}

void append_count(std::vector<std::byte>& bytes, std::size_t count) {
  append(bytes, bytes_of(static_cast<std::uint32_t>(count)));
}

}  // namespace

void append_texts(std::vector<std::byte>& bytes, const Texts& texts) {
  append_count(bytes, texts.size());
  for (const std::string& text : texts) {
    append_count(bytes, text.size());
    append(bytes, text_bytes(text));
  }
}

Texts take_texts(Frame& frame) {
  Texts texts;
  for (auto count = frame.take<std::uint32_t>(); count > 0; --count) {
    texts.emplace_back(frame.take_text(frame.take<std::uint32_t>()));
  }
  return texts;
}

std::string encode(Kind kind, Rank rank, Bytes head, Bytes tail) {
  const std::size_t length = head.size() + tail.size();
  check_length(length, Errc::bad_argument);
  const Header header{kind, rank, static_cast<std::uint32_t>(length)};
  std::string frame;
  frame.reserve(sizeof header + length);
  for (const Bytes part : {bytes_of(header), head, tail}) frame += as_text(part);
  return frame;
}

void Decoder::feed(std::string_view bytes) {
  buffer_.erase(0, consumed_);
  consumed_ = 0;
  buffer_ += bytes;
}

void Decoder::shrink() {
  feed({});
  buffer_.shrink_to_fit();
}

std::optional<Frame> Decoder::next() {
  Bytes rest = text_bytes(buffer_).subspan(consumed_);
  const auto header = take<Header>(rest);
  if (!header) return std::nullopt;
  check_length(header->length, Errc::peer_failed);
  if (rest.size() < header->length) return std::nullopt;
  consumed_ += sizeof(Header) + header->length;
  return Frame{header->kind, header->rank, rest.first(header->length)};
}

}  // namespace tagwire::control
