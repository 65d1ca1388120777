// The two match queues. Each is a plain list, which gets an index only once a search walks far, so
// traffic that matches in order never pays for hashing.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/match/index.hpp"

namespace tagwire::match {

/// A walk of this many entries costs about as much as filing one and looking it up.
inline constexpr std::size_t longest_walk = 24;

struct Posted : Entry {
  explicit Posted(const Selector& its_selector) : selector(its_selector) {}
  Selector selector;
};

struct Unexpected : Entry {
  explicit Unexpected(const Envelope& its_envelope) : envelope(its_envelope) {}
  Envelope envelope;
};

/// Receives that await a message.
class PostedQueue {
 public:
  [[nodiscard]] bool empty() const { return all_.empty(); }

  void push(Posted& receive) { all_.push_back(receive); }

  /// Removes and returns the earliest receive that accepts `envelope`, or null.
  Posted* take(const Envelope& envelope) {
    Posted* found = all_.front();
    if (found != nullptr && !found->selector.accepts(envelope)) found = search(envelope);
    if (found != nullptr) remove(*found);
    return found;
  }

  /// The earliest receive of all, if it accepts `envelope`; else null.
  [[nodiscard]] Posted* first_if_accepts(const Envelope& envelope) const {
    Posted* first = all_.front();
    return first != nullptr && first->selector.accepts(envelope) ? first : nullptr;
  }

  void remove(Posted& receive) {
    if (receive.nodes != nullptr) [[unlikely]]
      unindex(receive);
    receive.unlink_linked();
  }

  /// `visit` may remove the receive that it is given.
  template <class Visit>
  void for_each(const Visit& visit) {
    all_.for_each(visit);
  }

  void trim() { index_.trim(); }

 private:
  struct MaskInUse {
    Mask mask;
    std::size_t receives;
  };

  Posted* search(const Envelope& envelope);
  void index_newcomers();
  void unindex(Posted& receive);
  MaskInUse& usage_of(const Mask& mask);

  List<Posted, Entry> all_;
  std::uint64_t last_number_ = 0;
  Index index_;  ///< Holds a prefix of `all_`, each receive under its own selector.
  std::vector<MaskInUse> masks_;
};

/// Messages that await a receive.
class UnexpectedQueue {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }

  void push(Unexpected& message) {
    message.number = ++last_number_;
    all_.push_back(message);
    ++size_;
    ++counts_[bucket_of(message.envelope)];
  }

  /// False only if no message here is one that `selector` accepts. Needs no search.
  [[nodiscard, gnu::always_inline]] bool may_hold(const Selector& selector) const {
    if (size_ == 0) [[likely]]
      return false;
    return selector.source == any_source || static_cast<std::uint32_t>(selector.ignore) != 0 ||
           counts_[bucket_of({selector.context, selector.tag, selector.source})] != 0;
  }

  /// The earliest message that `selector` accepts, or null.
  Unexpected* find(const Selector& selector) {
    Unexpected* first = all_.front();
    return first == nullptr || selector.accepts(first->envelope) ? first : search(selector);
  }

  [[nodiscard]] Unexpected* first() const { return all_.front(); }
  [[nodiscard]] Unexpected* last() const { return all_.back(); }
  /// The neighbours of `message` in order of arrival, or null.
  [[nodiscard]] Unexpected* after(const Unexpected& message) const { return all_.after(message); }
  [[nodiscard]] Unexpected* before(const Unexpected& message) const { return all_.before(message); }

  void remove(Unexpected& message) {
    if (message.nodes != nullptr) index_.erase(message);
    message.unlink();
    --counts_[bucket_of(message.envelope)];
    if (--size_ == 0) masks_.clear();
  }

  void trim() { index_.trim(); }

 private:
  /// Each mask costs a node per message, so searches with further ones walk the list.
  static constexpr std::size_t max_masks = 16;

  struct IndexedMask {
    Mask mask;
    std::uint64_t through;  ///< Messages up to this number are filed under it.
  };

  /// Leaves out the upper half of the tag, which is where programs put bits to ignore.
  static std::uint8_t bucket_of(const Envelope& envelope) {
    const auto key = static_cast<std::uint32_t>(envelope.tag) +
                     521 * static_cast<std::uint32_t>(envelope.source) +
                     65537 * static_cast<std::uint32_t>(envelope.context);
    return key * 0x9e3779b9U >> 24;
  }

  Unexpected* search(const Selector& selector);
  void catch_up(IndexedMask& indexed);

  List<Unexpected, Entry> all_;
  std::size_t size_ = 0;
  std::uint64_t last_number_ = 0;
  Index index_;
  std::vector<IndexedMask> masks_;
  std::array<std::size_t, 256> counts_{};  ///< Of the messages in each bucket.
};

}  // namespace tagwire::match
