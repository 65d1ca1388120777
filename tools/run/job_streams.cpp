#include "tools/run/job_streams.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

namespace tagwire::run {
namespace {

constexpr Rank the_runner = -1;

}  // namespace

JobInput::JobInput(EventLoop& loop, Jobs& jobs, Rank reader, Rank ranks)
    : jobs_(jobs), watch_(loop, pump_input(), EPOLLIN, [this] { relay(); }) {
  for (Rank rank = 0; rank < ranks; ++rank) {
    if (reader == rank || reader == control::all_ranks) credits_[rank] = stream_window;
  }
}

void JobInput::add_credit(Rank rank, std::size_t bytes) {
  const auto found = credits_.find(rank);
  if (found == credits_.end()) return;
  if (found->second == 0) --starved_;
  found->second += bytes;
  if (bytes == 0) credits_.erase(found);
  if (starved_ == 0) watch_.wait_for(EPOLLIN);
}

std::size_t JobInput::least_credit() const {
  std::size_t least = credits_.empty() ? 0 : stream_window;
  for (const auto& [rank, credit] : credits_) least = std::min(least, credit);
  return least;
}

void JobInput::relay() {
  const std::size_t limit = least_credit();
  if (limit == 0) return watch_.wait_for(0);
  const auto bytes = read_some(watch_.fd(), limit);
  if (!bytes) watch_.close();
  if (bytes && bytes->empty()) return;
  const Bytes payload = bytes ? control::text_bytes(*bytes) : Bytes{};
  for (auto& [rank, credit] : credits_) {
    jobs_.send(Kind::input, rank, payload);
    credit -= payload.size();
    if (credit == 0) ++starved_;
  }
}

JobOutput::JobOutput(EventLoop& loop, int fd, Jobs& jobs, bool tagged,
                     std::function<void(int)> on_failure)
    : JobOutput(loop, pump_output(fd), jobs, tagged, std::move(on_failure)) {}

JobOutput::JobOutput(EventLoop& loop, OutputPump pump, Jobs& jobs, bool tagged,
                     std::function<void(int)> on_failure)
    : on_failure_(std::move(on_failure)),
      error_(std::move(pump.error)),
      merger_([this](std::string_view text) { backlog_.add(text); },
              [&jobs](LineMerger::Origin origin, std::size_t bytes) {
                if (origin.serial == the_runner) return;
                const OutputCredit credit{origin.stream, static_cast<std::uint32_t>(bytes)};
                jobs.send(Kind::output_credit, origin.serial, bytes_of(credit));
              },
              tagged),
      watch_(loop, std::move(pump.socket), EPOLLIN, [this] { check_pump(); }) {}

void JobOutput::add(LineMerger::Origin origin, std::string_view bytes) {
  if (!finished()) merger_.add(origin, bytes, Clock::now());
}

void JobOutput::say(std::string_view text) {
  add({the_runner, Stream::err}, fmt::format("tagwire-run: {}\n", text));
}

Time JobOutput::advance() {
  if (finished()) return never;
  backlog_.flush(watch_.fd());
  const Time due = merger_.advance(Clock::now(), backlog_.empty() ? stream_window : 0);
  // Waiting for room also brings us back at once if the merger has stopped short.
  watch_.wait_for(backlog_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
  if (finishing_ && backlog_.empty() && merger_.empty()) shutdown(watch_.fd(), SHUT_WR);
  return due;
}

void JobOutput::check_pump() {
  if (read_some(watch_.fd(), 1)) return;
  watch_.close();
  if (*error_ != 0) on_failure_(*error_);
}

}  // namespace tagwire::run
