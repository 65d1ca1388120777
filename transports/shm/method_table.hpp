// The method for each kind of large message from one peer.
#pragma once

#include <bit>
#include <map>

#include "lib/base/store_chooser.hpp"
#include "transports/shm/method_chooser.hpp"

namespace tagwire::shm {

/// What is known of a message before it is copied.
struct MessageKind {
  static std::uint8_t size_class_of(std::size_t length) {
    return static_cast<std::uint8_t>(std::bit_width(length - 1));
  }
  auto operator<=>(const MessageKind&) const = default;

  std::uint8_t size_class;
  bool crossing;               ///< The peer has about as much of ours to read, or more.
  bool unchanged;              ///< Since it was last sent to us, so our cache may still hold it.
  bool mapped;                 ///< Reading it takes no system call.
  bool mapped_target = false;  ///< Nor does the sender's writing it to its place.
  /// Reading it fetches gaps too. Here `staged` means that the sender packs it into TID sessions.
  bool short_rows = false;
};

/// The body of EntryType::method. Staging needs both cores, so in an exchange one side chooses for
/// both. Each alone would find that it gains nothing by changing.
struct Announcement {
  MessageKind kind;
  Method method;
};

class MethodTable {
 public:
  struct Entry {
    MethodChooser chooser;
    std::optional<Method> announced;
  };

  Entry& operator[](const MessageKind& kind) {
    const auto found = entries_.find(kind);
    if (found != entries_.end()) return found->second;
    return entries_.emplace(kind, Entry{first_guess(kind), {}}).first->second;
  }

 private:
  /// Larger messages leave the caches anyway.
  static constexpr int largest_cached_class = 22;

  /// Help from the sender is worth having if its core would idle. It puts new data in the wrong
  /// cache, though, whereas staging leaves each buffer in its owner's.
  static MethodChooser first_guess(const MessageKind& kind) {
    // A push is one copy, and may go past the caches, which a pull cannot.
    if (kind.mapped && kind.mapped_target && kind.crossing && !kind.unchanged) {
      if (StoreChooser::helps()) return {Method::pushed, Method::direct};
      return {Method::direct, Method::pushed};
    }
    // In an exchange, a cache has two buffers to hold.
    const bool in_senders_cache =
        !kind.unchanged && kind.size_class + (kind.crossing ? 1 : 0) <= largest_cached_class;
    if (kind.mapped) {
      if (kind.crossing || kind.short_rows || in_senders_cache)
        return {Method::direct, Method::staged};
      return {Method::shared, Method::direct};
    }
    const Method one_copy = kind.crossing ? Method::direct : Method::shared;
    if (in_senders_cache) return {Method::staged, one_copy};
    return {one_copy, Method::staged};
  }

  std::map<MessageKind, Entry> entries_;
};

}  // namespace tagwire::shm
