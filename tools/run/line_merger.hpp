// Many streams of text made into one, without mixing their lines.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>

#include "tools/run/event_loop.hpp"
#include "tools/run/node_protocol.hpp"

namespace tagwire::run {

/// Passes on whole lines. An unfinished one is shown once it is old or long; the other sources
/// then wait a while for its end before they start a new line.
class LineMerger {
 public:
  struct Origin {
    Rank serial;  ///< Negative for the runner itself.
    Stream stream;
    // For the tag.
    std::int32_t job = 0;
    Rank rank = 0;
  };

  /// `write` takes merged text. `credit` is told how much of a source has been passed on. If
  /// `tagged`, the lines of ranks start as mpirun's do.
  LineMerger(std::function<void(std::string_view)> write,
             std::function<void(Origin, std::size_t)> credit, bool tagged);

  /// No bytes mark the end of the source.
  void add(Origin origin, std::string_view bytes, Time now);
  /// Marks the end of these ranks' sources, and forgets all that have ended and been passed on.
  void end_ranks(Rank first, Rank count);

  /// Passes on what is due, stopping soon after `room` bytes. Returns when more will be due,
  /// unless bytes or room come first.
  Time advance(Time now, std::size_t room);

  [[nodiscard]] bool empty() const { return waiting_.empty(); }

 private:
  struct Source {
    Origin origin{};
    std::string held;
    Time line_start;  ///< When the unfinished line at the end of `held` began to arrive.
    std::size_t uncredited = 0;
    bool ended = false;
    bool binary = false;  ///< Has held a NUL byte, so no newline is ever added to it.
  };

  /// True once other sources may write.
  bool continue_open_line(Time now);
  void emit(Source& source, std::size_t length);

  std::function<void(std::string_view)> write_;
  std::function<void(Origin, std::size_t)> credit_;
  bool tagged_;
  std::map<std::pair<Rank, Stream>, Source> sources_;
  std::deque<Source*> waiting_;  ///< Those that hold bytes, in the order of their turns.
  Source* open_line_ = nullptr;  ///< Whose unfinished line the output ends with.
  Time patience_ends_ = never;
  std::size_t room_ = 0;
};

}  // namespace tagwire::run
