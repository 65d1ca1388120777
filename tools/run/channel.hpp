// Non-blocking reading and writing: bytes, and frames on top of them.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tools/run/event_loop.hpp"
#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

/// Reads up to `limit` bytes, which is not zero. Gives none if there are none yet, and no string
/// once the stream has ended.
std::optional<std::string> read_some(int fd, std::size_t limit);

/// Bytes that wait for room in a descriptor. SIGPIPE must be blocked.
class Backlog {
 public:
  void add(std::string_view bytes) { bytes_ += bytes; }
  /// Passes a descriptor with the next bytes that are written, if the socket takes it.
  void attach(std::shared_ptr<const Fd> file) { attachment_ = std::move(file); }
  /// Writes what fits. If the reader is gone, drops everything and returns false.
  bool flush(int fd);

  [[nodiscard]] std::size_t size() const { return bytes_.size() - written_; }
  [[nodiscard]] bool empty() const { return size() == 0; }

 private:
  ssize_t write_some(int fd);

  std::string bytes_;
  std::shared_ptr<const Fd> attachment_;
  std::size_t written_ = 0;
};

/// Frames in both directions over a stream socket. Handlers are called from the loop only.
class Channel {
 public:
  Channel(EventLoop& loop, Fd socket, std::function<void(Frame)> on_frame,
          std::function<void()> on_closed);

  /// Until `greeting` has arrived, drops all else that does, and holds back all that is sent.
  void expect(std::string greeting) { greeting_ = std::move(greeting); }
  [[nodiscard]] bool greeted() const { return greeting_.empty(); }

  /// Does nothing once the channel is closed.
  void send(Kind kind, Rank rank, Bytes head = {}, Bytes tail = {});
  /// A frame from control::encode(), or a greeting.
  void send_encoded(std::string_view bytes);
  /// The descriptor arrives no later than the next frame, or else not at all.
  void attach(std::shared_ptr<const Fd> file) { backlog_.attach(std::move(file)); }
  /// Does not call `on_closed`.
  void close() { watch_.close(); }

  [[nodiscard]] bool is_open() const { return watch_.is_open(); }
  [[nodiscard]] bool flushed() const { return backlog_.empty() && held_.empty(); }

 private:
  void flush();
  void receive();

  Watch watch_;
  Backlog backlog_;
  std::string greeting_;
  std::string before_greeting_;
  std::string held_;
  control::Decoder decoder_;
  std::function<void(Frame)> on_frame_;
  std::function<void()> on_closed_;
};

}  // namespace tagwire::run
