#include "tools/run/job_streams.hpp"

#include <fmt/core.h>
#include <sys/socket.h>

namespace tagwire::run {
namespace {

constexpr Rank the_runner = -1;

}  // namespace

JobInput::JobInput(EventLoop& loop, Channel& agent)
    : agent_(agent), watch_(loop, pump_input(), EPOLLIN, [this] { relay(); }) {}

void JobInput::add_credit(std::size_t bytes) {
  credit_ += bytes;
  watch_.wait_for(EPOLLIN);
}

void JobInput::relay() {
  const auto bytes = read_some(watch_.fd(), credit_);
  if (!bytes) {
    watch_.close();
    agent_.send(Kind::input, 0);
  } else if (!bytes->empty()) {
    agent_.send(Kind::input, 0, control::text_bytes(*bytes));
    credit_ -= bytes->size();
    if (credit_ == 0) watch_.wait_for(0);
  }
}

JobOutput::JobOutput(EventLoop& loop, int fd, Nodes& nodes, bool tagged,
                     std::function<void(int)> on_failure)
    : JobOutput(loop, pump_output(fd), nodes, tagged, std::move(on_failure)) {}

JobOutput::JobOutput(EventLoop& loop, OutputPump pump, Nodes& nodes, bool tagged,
                     std::function<void(int)> on_failure)
    : on_failure_(std::move(on_failure)),
      error_(std::move(pump.error)),
      merger_([this](std::string_view text) { backlog_.add(text); },
              [&nodes](LineMerger::Origin origin, std::size_t bytes) {
                if (origin.rank == the_runner) return;
                const OutputCredit credit{origin.stream, static_cast<std::uint32_t>(bytes)};
                nodes.of(origin.rank).send(Kind::output_credit, origin.rank, bytes_of(credit));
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
