#include "tools/run/channel.hpp"

#include <algorithm>
#include <array>

#include "lib/bootstrap/descriptor_message.hpp"

namespace tagwire::run {

std::optional<std::string> read_some(int fd, std::size_t limit) {
  std::array<char, stream_window> chunk;
  const ssize_t length = read(fd, chunk.data(), std::min(limit, chunk.size()));
  if (length > 0) return std::string(chunk.data(), length);
  if (length < 0 && (errno == EAGAIN || errno == EINTR)) return std::string();
  return std::nullopt;
}

bool Backlog::flush(int fd) {
  if (empty()) return true;
  const ssize_t length = write_some(fd);
  if (length < 0 && (errno == EAGAIN || errno == EINTR)) return true;
  written_ = length < 0 ? bytes_.size() : written_ + length;
  if (written_ >= size()) bytes_.erase(0, std::exchange(written_, 0));
  if (bytes_.empty() && bytes_.capacity() > 4 * stream_window) bytes_.shrink_to_fit();
  return length >= 0;
}

ssize_t Backlog::write_some(int fd) {
  if (attachment_) {
    control::DescriptorMessage message(&bytes_[written_], size());
    message.attach(attachment_->get());
    const ssize_t length = sendmsg(fd, &message.header, 0);
    if (length < 0 && (errno == EAGAIN || errno == EINTR)) return length;
    attachment_.reset();
    if (length >= 0) return length;
  }
  return write(fd, &bytes_[written_], size());
}

Channel::Channel(EventLoop& loop, Fd socket, std::function<void(Frame)> on_frame,
                 std::function<void()> on_closed)
    : watch_(loop, std::move(socket), EPOLLIN,
             [this] {
               flush();
               receive();
             }),
      on_frame_(std::move(on_frame)),
      on_closed_(std::move(on_closed)) {}

void Channel::send(Kind kind, Rank rank, Bytes head, Bytes tail) {
  send_encoded(control::encode(kind, rank, head, tail));
}

void Channel::send_encoded(std::string_view bytes) {
  if (!is_open()) return;
  if (!greeted()) {
    held_ += bytes;
    return;
  }
  const bool had_room = backlog_.empty();
  backlog_.add(bytes);
  if (had_room) flush();
}

void Channel::flush() {
  backlog_.flush(watch_.fd());  // A failure shows as the end of the stream, after its last frames.
  watch_.wait_for(backlog_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
}

void Channel::receive() {
  auto bytes = read_some(watch_.fd(), stream_window);
  if (!bytes) {
    close();
    on_closed_();
    return;
  }
  if (!greeted()) {
    *bytes = before_greeting_ + *bytes;
    const std::size_t start = bytes->find(greeting_);
    before_greeting_ = bytes->substr(bytes->size() - std::min(bytes->size(), greeting_.size()));
    if (start == std::string::npos) return;
    bytes->erase(0, start + std::exchange(greeting_, {}).size());
    send_encoded(std::exchange(held_, {}));
  }
  decoder_.feed(*bytes);
  while (const auto frame = decoder_.next()) on_frame_(*frame);
}

}  // namespace tagwire::run
