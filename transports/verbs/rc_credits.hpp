// The flow control of one connection: nothing is sent that has no receive posted for it.
#pragma once

#include <algorithm>
#include <cstdint>

namespace tagwire::verbs::rc {

/// Each side counts the sends and writes with an immediate, and tells the other up to which count
/// it has posted receives. Every send carries that limit. So does a credit message, which is not
/// counted: at most one is unread, and one more receive than the window is posted for it.
class Credits {
 public:
  /// Both sides count from `first`.
  explicit Credits(std::uint32_t window, std::uint64_t first = 0)
      : window_(window),
        batch_(std::max(window / 4, 1U)),
        sent_(first),
        limit_(first),
        received_(first) {
    restart();
  }

  [[nodiscard]] std::uint64_t sent() const { return sent_; }
  [[nodiscard]] bool may_send() const { return sent_ != limit_; }
  void on_sent() { ++sent_; }
  /// Takes what the peer's tell() gave. A credit message's receive must be posted again first.
  void raise_limit(std::uint32_t limit) {
    const auto rise = static_cast<std::int32_t>(limit - static_cast<std::uint32_t>(limit_));
    limit_ += static_cast<std::uint32_t>(std::max(rise, 0));
  }

  [[nodiscard]] std::uint64_t received() const { return received_; }
  void on_received(std::size_t count = 1) { received_ += count; }
  [[nodiscard]] bool batch_is_full() const { return received_ + window_ - backed_ >= batch_; }
  /// The receives of all that has been counted are posted again.
  void on_reposted() { backed_ = received_ + window_; }

  /// The limit for a send to carry.
  std::uint32_t tell() { return static_cast<std::uint32_t>(told_ = backed_); }
  [[nodiscard]] bool owes_message() const {
    return told_ - received_ <= window_ / 2 && backed_ != told_ && received_ >= proof_;
  }
  /// The limit for a credit message to carry.
  std::uint32_t tell_alone() {
    proof_ = told_ + 1;
    return tell();
  }

  /// All receives are posted, nothing is on its way, and the peer knows received().
  void restart() {
    on_reposted();
    told_ = backed_;
    proof_ = 0;
  }

 private:
  std::uint32_t window_;
  std::uint32_t batch_;
  std::uint64_t sent_;
  std::uint64_t limit_;
  std::uint64_t received_;
  std::uint64_t backed_ = 0;  ///< The limit that the posted receives would allow.
  std::uint64_t told_ = 0;
  std::uint64_t proof_ = 0;  ///< A peer that has sent so many has read our last credit message.
};

}  // namespace tagwire::verbs::rc
