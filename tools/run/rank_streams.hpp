// The agent's ends of the ranks' standard streams.
#pragma once

#include "tools/run/channel.hpp"

namespace tagwire::run {

/// Sends what a rank writes to the front end, as far as its credit goes.
class RankOutput {
 public:
  RankOutput(EventLoop& loop, Fd pipe, Channel& front, Rank rank, Stream stream);

  void add_credit(std::size_t bytes);
  /// Sends what is left in the pipe, with or without credit, and closes it.
  void drain();
  /// Further writes by the rank fail as they do on any pipe without a reader.
  void close();

 private:
  /// False if there was nothing to send.
  bool relay();

  Channel& front_;
  Rank rank_;
  Stream stream_;
  std::size_t credit_ = stream_window;
  Watch watch_;
};

/// Writes the job's input to a rank, and credits the front end for what the pipe has taken.
class RankInput {
 public:
  RankInput(EventLoop& loop, Fd pipe, Channel& front, Rank rank);

  /// No bytes mark the end.
  void add(std::string_view bytes);
  /// Tells the front end that the rank takes no more, so that other readers do not wait for it.
  void close();

 private:
  void flush();

  Channel& front_;
  Rank rank_;
  Backlog backlog_;
  bool ended_ = false;
  Watch watch_;
};

}  // namespace tagwire::run
