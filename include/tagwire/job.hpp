// A process's membership of the job that its launcher started.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "tagwire/queue.hpp"

namespace tagwire {

namespace detail {
class Strangers;
}

class TAGWIRE_API Job {
 public:
  /// Returns once every rank has joined. With no launcher, the process is a job of one. A launched
  /// process calls this once. Throws Error.
  [[nodiscard]] static Job join(const Options& options = {});

  Job(Job&& other) noexcept;
  Job& operator=(Job&& other) noexcept;
  /// Leaves, unless an exception is unwinding the stack: the launcher then ends the job.
  ~Job();

  [[nodiscard]] Rank rank() const;
  [[nodiscard]] Rank size() const;
  /// Which of the programs on the launcher's command line this rank runs, from 0.
  [[nodiscard]] int program_number() const;
  /// The same for ranks that can share memory. Nodes count from 0, in the order of their first
  /// ranks.
  [[nodiscard]] int node_of(Rank rank) const;
  /// Whether all ranks are on one node and outnumber its free cores. The same on every rank.
  [[nodiscard]] bool crowded() const;
  /// Reaches the queue with the same index on every rank; connections are made on first use. Throws
  /// Error if there is no such queue.
  [[nodiscard]] Queue& queue(int index = 0);
  /// As Options::queues asked, or fewer if a device ran out. Other ranks may have other numbers.
  [[nodiscard]] int queue_count() const;

  /// Closes the queues and waits for all ranks to do so. Does nothing the second time, or in a
  /// forked child. Throws Error if the launcher is gone.
  void leave();
  /// After leave(): joins the same job again, with new queues. Returns once each of the other ranks
  /// has done so too, or has exited. Throws Error.
  [[nodiscard]] Job rejoin(const Options& options = {});

  /// Puts a pattern or a label into words that follow "with", such as "tag 7". It must not call the
  /// queue.
  using Wording = std::function<std::string(const Pattern&)>;
  /// For a layer with its own use of tags and contexts: reports of hangs then speak its language.
  /// No other thread may be in a queue meanwhile.
  void set_wording(Wording wording);

  /// Asks the launcher to end every rank and exit with `code`. The caller should then exit.
  void abort(int code, std::string_view reason) noexcept;

 private:
  friend class detail::Strangers;
  class __attribute__((visibility("hidden"))) Impl;
  explicit Job(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace tagwire
