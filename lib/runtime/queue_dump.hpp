// What a queue waits for and holds, in words.
#pragma once

#include <string>
#include <vector>

#include "lib/bootstrap/report.hpp"
#include "lib/queue/waiter.hpp"
#include "tagwire/job.hpp"

namespace tagwire {

class QueueDump {
 public:
  /// An empty `wording` gives tags and contexts as numbers.
  QueueDump(Engine& engine, const Job::Wording& wording) : engine_(engine), wording_(wording) {}

  /// Call it on the thread that waits: it finds the application's call on the stack.
  [[nodiscard]] std::vector<control::Report::Line> of_wait(const Goal& goal, bool leaving) const;
  /// A list of the first few; empty if there are none.
  [[nodiscard]] std::string unreceived() const;

 private:
  using Lines = std::vector<control::Report::Line>;

  [[nodiscard]] Lines lines_of(const Goal& goal, bool leaving) const;
  /// Such as "tag 7".
  [[nodiscard]] std::string words_for(const Pattern& pattern) const;
  void add_receive(Lines& lines, const std::string& waits, const match::Selector& wanted) const;
  void add_near_misses(Lines& lines, const match::Selector& wanted) const;
  void add_send(Lines& lines, const std::string& waits, const protocol::Send& send) const;

  Engine& engine_;
  const Job::Wording& wording_;
};

}  // namespace tagwire
