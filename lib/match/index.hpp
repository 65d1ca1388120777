// The hash table behind long match queues: for each selector, its entries in order of insertion.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/base/list.hpp"
#include "lib/base/pool.hpp"
#include "tagwire/types.hpp"

namespace tagwire::match {

/// What a message carries.
struct Envelope {
  Context context;
  std::uint64_t tag;
  Rank source;
};

/// Which parts of an envelope a receive leaves open.
struct Mask {
  std::uint64_t ignore;
  bool any_source;

  bool operator==(const Mask&) const = default;
};

/// What a receive asks for. Ignored tag bits are zero, so equal requests compare equal.
struct Selector {
  Selector(Rank from, const Pattern& pattern)
      : context(pattern.context),
        tag(static_cast<std::uint64_t>(pattern.tag) & ~pattern.ignore),
        ignore(pattern.ignore),
        source(from) {}

  /// The one selector with `mask` that accepts `envelope`.
  Selector(const Envelope& envelope, const Mask& mask)
      : Selector(mask.any_source ? any_source : envelope.source,
                 Pattern{Tag{envelope.tag}, envelope.context, mask.ignore}) {}

  [[nodiscard]] Mask mask() const { return {ignore, source == any_source}; }

  [[nodiscard]] bool accepts(const Envelope& envelope) const {
    return (envelope.tag & ~ignore) == tag && envelope.context == context &&
           (envelope.source == source || source == any_source);
  }

  bool operator==(const Selector&) const = default;

  Context context;
  std::uint64_t tag;
  std::uint64_t ignore;
  Rank source;
};

struct IndexNode;

/// The part of a receive or a message that a match queue uses.
struct Entry : Hook<Entry> {
  std::uint64_t number = 0;    ///< Rises along a queue; for a receive, set when it is filed.
  IndexNode* nodes = nullptr;  ///< One for each selector that it is filed under.
};

struct IndexNode {
  IndexNode(const Selector& its_key, std::uint32_t its_hash, Entry& its_entry)
      : key(its_key), hash(its_hash), entry(&its_entry), sibling(its_entry.nodes) {}

  Selector key;
  std::uint32_t hash;
  Entry* entry;
  IndexNode* sibling;      ///< The same entry under another selector.
  IndexNode* next = this;  ///< A ring of the nodes with this key.
  IndexNode* previous = this;
};

class Index {
 public:
  [[nodiscard]] bool empty() const { return keys_ == 0; }

  void insert(const Selector& key, Entry& entry);
  /// The earliest entry filed under `key`, or null.
  [[nodiscard]] Entry* first(const Selector& key) const;
  /// Removes `entry` under all its selectors.
  void erase(Entry& entry);
  /// Gives back the memory of a past peak.
  void trim();

 private:
  /// Open addressing with linear probing; a null `oldest` is a free slot.
  struct Slot {
    IndexNode* oldest = nullptr;
    std::uint32_t hash = 0;
  };

  /// The slot that holds `key`, or the free one where it belongs.
  [[nodiscard]] std::size_t locate(const Selector& key, std::uint32_t hash) const;
  void vacate(std::size_t slot);
  void resize(std::size_t slots);

  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::size_t keys_ = 0;
  Pool<IndexNode> nodes_;
};

}  // namespace tagwire::match
