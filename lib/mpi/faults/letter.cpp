#include "lib/mpi/faults/letter.hpp"

#include <algorithm>
#include <functional>

namespace tagwire::mpi {
namespace {

/// The two lists of ranks follow.
struct LetterHead {
  Topic topic;
  Agreement::Kind kind;
  std::uint16_t unused;
  std::uint32_t number;
  std::int32_t round;
  std::uint32_t failed;  ///< How many.
  std::array<std::int32_t, 2> flags;
  ContextId context_id;
};

bool is_rising(const std::vector<int>& ranks) {
  return std::ranges::adjacent_find(ranks, std::greater_equal{}) == ranks.end();
}

}  // namespace

std::vector<std::byte> Letter::serialize() const {
  const Vote& value = message.value;
  const auto failed = static_cast<std::uint32_t>(value.failed.size());
  const LetterHead head{topic,         message.kind, 0,           number,
                        message.round, failed,       value.flags, value.context_id};
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(head));
  append(bytes, std::as_bytes(std::span{value.failed}));
  append(bytes, std::as_bytes(std::span{value.acknowledged}));
  return bytes;
}

std::optional<Letter> Letter::parse(Bytes bytes) {
  const std::optional<LetterHead> head = take<LetterHead>(bytes);
  if (!head || head->topic > Topic::failures || head->kind > Agreement::Kind::absent) {
    return std::nullopt;
  }
  Vote value{head->flags, head->context_id};
  while (const std::optional<int> rank = take<int>(bytes)) {
    (value.failed.size() < head->failed ? value.failed : value.acknowledged).push_back(*rank);
  }
  if (!is_rising(value.failed) || !is_rising(value.acknowledged)) return std::nullopt;
  return Letter{head->topic, head->number, {head->kind, head->round, std::move(value)}};
}

}  // namespace tagwire::mpi
