#include "tools/run/rank_streams.hpp"

namespace tagwire::run {

RankOutput::RankOutput(EventLoop& loop, Fd pipe, Channel& front, Rank rank, Stream stream)
    : front_(front),
      rank_(rank),
      stream_(stream),
      watch_(loop, std::move(pipe), EPOLLIN, [this] { relay(); }) {}

void RankOutput::add_credit(std::size_t bytes) {
  credit_ += bytes;
  watch_.wait_for(EPOLLIN);
}

void RankOutput::drain() {
  // The most that a pipe can be made to hold without privilege; a writer may have escaped us.
  credit_ = 1 << 20;
  while (relay()) {
  }
  close();
}

void RankOutput::close() {
  if (!watch_.is_open()) return;
  watch_.close();
  front_.send(Kind::output, rank_, bytes_of(stream_));
}

bool RankOutput::relay() {
  if (!watch_.is_open() || credit_ == 0) return false;
  const auto bytes = read_some(watch_.fd(), credit_);
  if (!bytes) close();
  if (!bytes || bytes->empty()) return false;
  front_.send(Kind::output, rank_, bytes_of(stream_), control::text_bytes(*bytes));
  credit_ -= bytes->size();
  if (credit_ == 0) watch_.wait_for(0);
  return true;
}

RankInput::RankInput(EventLoop& loop, Fd pipe, Channel& front, Rank rank)
    : front_(front), rank_(rank), watch_(loop, std::move(pipe), 0, [this] { flush(); }) {}

void RankInput::add(std::string_view bytes) {
  if (!watch_.is_open()) return;
  ended_ = bytes.empty();
  backlog_.add(bytes);
  flush();
}

void RankInput::close() {
  if (!watch_.is_open()) return;
  watch_.close();
  front_.send(Kind::input_credit, rank_, bytes_of(std::uint32_t{0}));
}

void RankInput::flush() {
  const std::size_t before = backlog_.size();
  if (!backlog_.flush(watch_.fd()) || (ended_ && backlog_.empty())) return close();
  const auto taken = static_cast<std::uint32_t>(before - backlog_.size());
  if (taken > 0) front_.send(Kind::input_credit, rank_, bytes_of(taken));
  watch_.wait_for(backlog_.empty() ? 0U : EPOLLOUT);
}

}  // namespace tagwire::run
