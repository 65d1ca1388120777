// Starting the relays of a Slurm job in one step.
//
// srun can give input only to one task or to all, so it does not carry the tree. Each relay listens
// on a port instead, and announces it with its secrets on the step's output.
#pragma once

#include <deque>
#include <map>

#include "tools/run/child.hpp"
#include "tools/run/options.hpp"
#include "tools/run/tree_protocol.hpp"

namespace tagwire::run {

struct Announcement {
  /// Short enough for srun to keep it whole.
  [[nodiscard]] std::string to_line() const;
  static std::optional<Announcement> from_line(const std::string& line);

  std::string node;
  Endpoint endpoint;
  Secrets secrets;
};

class SlurmSteps {
 public:
  /// Starts none outside Slurm, or for a single node. Throws Error.
  SlurmSteps(EventLoop& loop, const Options& options, const Texts& hosts);
  SlurmSteps(const SlurmSteps&) = delete;
  SlurmSteps& operator=(const SlurmSteps&) = delete;
  /// Waits a little for the steps to end, and cancels them otherwise.
  ~SlurmSteps();

  /// Call this every beat_interval.
  void beat() { ++silent_beats_; }
  /// Whether no further announcement is worth waiting for.
  [[nodiscard]] bool settled() const;
  /// Null if that node's relay has made none.
  [[nodiscard]] const Announcement* announcement_of(const std::string& node) const;
  /// Notes that the relay has a parent, and so will end by itself.
  void on_adopted() { ++adopted_; }

  /// What srun has said of the step that has this node.
  std::string last_words(const std::string& node);
  [[nodiscard]] std::vector<pid_t> sessions() const;

 private:
  struct Step {
    pid_t pid = 0;
    std::optional<Watch> output;
    std::optional<LastWords> errors;
    std::string text;  ///< An unfinished line.
    std::size_t unannounced = 0;
  };
  struct Task {
    Step* step;
    std::optional<Announcement> announcement;
  };

  void start(EventLoop& loop, const Texts& nodes);
  void read_output(Step& step);

  const Options& options_;
  std::deque<Step> steps_;
  std::map<std::string, Task> tasks_;
  std::size_t awaited_ = 0;
  std::size_t adopted_ = 0;
  bool any_announced_ = false;
  std::int64_t silent_beats_ = 0;
};

}  // namespace tagwire::run
