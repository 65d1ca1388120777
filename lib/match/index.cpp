#include "lib/match/index.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace tagwire::match {
namespace {

std::uint32_t hash_of(const Selector& key) {
  constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
  const auto stir = [](std::uint64_t word) { return (word ^ (word >> 32)) * golden; };
  const std::uint64_t rest = stir(static_cast<std::uint64_t>(key.context)) + stir(key.ignore) * 3 +
                             static_cast<std::uint32_t>(key.source);
  // Programs count their tags up, so neighbours get slots in the same few cache lines.
  return static_cast<std::uint32_t>((stir(stir(key.tag / 8) ^ rest) >> 32) + key.tag % 8 * 2);
}

}  // namespace

std::size_t Index::locate(const Selector& key, std::uint32_t hash) const {
  const std::size_t wrap = slots_.size() - 1;
  for (std::size_t at = hash & wrap;; at = (at + 1) & wrap) {
    const Slot& slot = slots_[at];
    if (slot.oldest == nullptr || (slot.hash == hash && slot.oldest->key == key)) return at;
  }
}

Entry* Index::first(const Selector& key) const {
  const IndexNode* oldest = slots_[locate(key, hash_of(key))].oldest;
  return oldest != nullptr ? oldest->entry : nullptr;
}

void Index::insert(const Selector& key, Entry& entry) {
  if (keys_ >= slots_.size() / 4) resize(slots_.size() * 2);
  IndexNode& node = nodes_.make(key, hash_of(key), entry);
  entry.nodes = &node;
  Slot& slot = slots_[locate(key, node.hash)];
  if (slot.oldest == nullptr) {
    slot = {&node, node.hash};
    ++keys_;
    return;
  }
  node.next = slot.oldest;
  node.previous = slot.oldest->previous;
  node.next->previous = node.previous->next = &node;
}

void Index::erase(Entry& entry) {
  while (IndexNode* node = entry.nodes) {
    entry.nodes = node->sibling;
    const std::size_t at = locate(node->key, node->hash);
    if (node->next == node) {
      vacate(at);
    } else {
      if (slots_[at].oldest == node) slots_[at].oldest = node->next;
      node->previous->next = node->next;
      node->next->previous = node->previous;
    }
    nodes_.recycle(*node);
  }
}

// Later slots move back into the gap, so that no probe sequence is cut short.
void Index::vacate(std::size_t slot) {
  const std::size_t wrap = slots_.size() - 1;
  for (std::size_t at = (slot + 1) & wrap; slots_[at].oldest != nullptr; at = (at + 1) & wrap) {
    if (((at - slots_[at].hash) & wrap) >= ((at - slot) & wrap)) {
      slots_[std::exchange(slot, at)] = slots_[at];
    }
  }
  slots_[slot] = {};
  --keys_;
}

void Index::trim() {
  constexpr std::size_t kept_slots = (std::size_t{1} << 20) / sizeof(Slot);
  const std::size_t enough = std::max(kept_slots, std::bit_ceil(keys_ * 16));
  if (slots_.size() > enough) resize(enough);
  nodes_.trim();
}

void Index::resize(std::size_t slots) {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots));
  for (const Slot& slot : old) {
    if (slot.oldest != nullptr) slots_[locate(slot.oldest->key, slot.hash)] = slot;
  }
}

}  // namespace tagwire::match
