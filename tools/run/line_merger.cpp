#include "tools/run/line_merger.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

constexpr auto prompt_delay = 100ms;
constexpr auto patience = 1s;

// These two add up to less than the window, so a source never lacks credit to finish a line.
constexpr std::size_t long_line = stream_window / 2;
constexpr std::size_t credit_batch = stream_window / 4;

}  // namespace

LineMerger::LineMerger(std::function<void(std::string_view)> write,
                       std::function<void(Origin, std::size_t)> credit, bool tagged)
    : write_(std::move(write)), credit_(std::move(credit)), tagged_(tagged) {}

void LineMerger::add(Origin origin, std::string_view bytes, Time now) {
  Source& source = sources_[{origin.serial, origin.stream}];
  source.origin = origin;
  source.ended = bytes.empty();
  if (source.ended) return;
  if (source.held.empty()) waiting_.push_back(&source);
  if (source.held.empty() || bytes.find('\n') != std::string::npos) source.line_start = now;
  source.binary = source.binary || bytes.find('\0') != std::string::npos;
  source.held += bytes;
}

void LineMerger::end_ranks(Rank first, Rank count) {
  const auto end = sources_.lower_bound({first + count, Stream::out});
  for (auto it = sources_.lower_bound({first, Stream::out}); it != end; ++it) {
    it->second.ended = true;
  }
  std::erase_if(sources_, [this](const auto& entry) {
    return entry.second.ended && entry.second.held.empty() && &entry.second != open_line_;
  });
}

Time LineMerger::advance(Time now, std::size_t room) {
  room_ = room;
  Time due = never;
  for (std::size_t turns = waiting_.size(); turns > 0; --turns) {
    if (room_ == 0) {
      patience_ends_ = never;  // The delay is the reader's, not the open line's.
      return never;
    }
    if (!continue_open_line(now)) return patience_ends_;
    if (waiting_.empty()) break;

    Source& source = *waiting_.front();
    waiting_.pop_front();
    emit(source, source.held.rfind('\n') + 1);
    const Time shown = source.line_start + prompt_delay;
    if (source.ended || source.held.size() >= long_line || now >= shown) {
      emit(source, source.held.size());
    }
    if (source.held.empty()) continue;
    waiting_.push_back(&source);
    due = std::min(due, shown);
  }
  return due;
}

bool LineMerger::continue_open_line(Time now) {
  if (open_line_ == nullptr) return true;
  Source& source = *open_line_;
  if (!source.held.empty()) {
    const std::size_t end = source.held.find('\n');
    emit(source, end == std::string::npos ? source.held.size() : end + 1);
    if (source.held.empty()) std::erase(waiting_, &source);
  }
  if (open_line_ == nullptr || source.ended) return true;
  if (waiting_.empty()) return false;
  if (patience_ends_ == never) patience_ends_ = now + patience;
  return now >= patience_ends_;
}

void LineMerger::emit(Source& source, std::size_t length) {
  if (length == 0) return;
  const bool breaks_in = open_line_ != nullptr && open_line_ != &source;
  if (breaks_in && !open_line_->binary) write_("\n");
  std::string_view text = std::string_view(source.held).substr(0, length);
  const auto [serial, stream, job, rank] = source.origin;
  for (bool fresh = open_line_ != &source; tagged_ && serial >= 0 && !text.empty(); fresh = true) {
    if (fresh)
      write_(fmt::format("[{},{}]<{}>:", job, rank, stream == Stream::out ? "stdout" : "stderr"));
    const std::size_t line = std::min(text.find('\n'), text.size() - 1) + 1;
    write_(std::exchange(text, text.substr(line)).substr(0, line));
  }
  write_(text);
  open_line_ = source.held[length - 1] == '\n' ? nullptr : &source;
  source.held.erase(0, length);
  room_ -= std::min(room_, length);

  source.uncredited += length;
  const bool flowing = source.uncredited >= credit_batch;
  if (flowing) credit_(source.origin, std::exchange(source.uncredited, 0));
  // A long line that keeps coming is waited for; a row of dots that trickles in is not.
  if (flowing || breaks_in || open_line_ == nullptr) patience_ends_ = never;
}

}  // namespace tagwire::run
