#include "lib/queue/card.hpp"

#include <algorithm>
#include <cctype>

#include "lib/queue/address.hpp"

namespace tagwire {
namespace {

[[noreturn]] void refuse_card() {
  throw Error(Errc::bad_argument, "the description of a process is malformed");
}

void append_sized(std::vector<std::byte>& bytes, Bytes part) {
  append(bytes, bytes_of(static_cast<std::uint32_t>(part.size())));
  append(bytes, part);
}

Bytes take_sized(Bytes& bytes) {
  const auto size = take<std::uint32_t>(bytes);
  if (!size || *size > bytes.size()) refuse_card();
  return std::exchange(bytes, bytes.subspan(*size)).first(*size);
}

}  // namespace

// The first address leads, since it says which release wrote the rest.
std::vector<std::byte> Card::serialize() const {
  std::vector<std::byte> bytes;
  append_sized(bytes, queues.front());
  append(bytes, bytes_of(facts));
  append_sized(bytes, std::as_bytes(std::span{host}));
  for (const Address& address : std::span{queues}.subspan(1)) append_sized(bytes, address);
  return bytes;
}

Card Card::parse(Bytes bytes) {
  Card card;
  const auto take_address = [&] {
    append(card.queues.emplace_back(), take_sized(bytes));
    return QueueAddress::parse(card.queues.back()).identity;
  };
  const Identity identity = take_address();
  const auto facts = take<Facts>(bytes);
  if (!facts || facts->identity != identity || identity.rank < 0 || identity.rank > INT32_MAX) {
    refuse_card();
  }
  card.facts = *facts;
  for (const std::byte letter : take_sized(bytes)) {
    const int code = std::to_integer<int>(letter);
    card.host += std::isgraph(code) != 0 ? static_cast<char>(code) : '?';
  }
  while (!bytes.empty()) {
    if (card.queues.size() == max_queues || take_address() != identity) refuse_card();
  }
  return card;
}

}  // namespace tagwire
