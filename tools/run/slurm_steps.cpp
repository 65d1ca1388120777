#include "tools/run/slurm_steps.hpp"

#include <fmt/core.h>

#include <csignal>
#include <sstream>

#include "tools/run/channel.hpp"
#include "tools/run/remote.hpp"

namespace tagwire::run {
namespace {

constexpr std::string_view announcement_mark = "tagwire-relay ";
constexpr std::chrono::seconds time_for_step_to_end{2};
/// After the latest announcement. A node that is slower, or has failed, gets a step of its own.
constexpr std::int64_t most_straggling_beats = 5;

}  // namespace

std::string Announcement::to_line() const {
  return fmt::format("{}{} {} {} {}", announcement_mark, node, endpoint.address, endpoint.port,
                     secrets.to_line());
}

std::optional<Announcement> Announcement::from_line(const std::string& line) {
  const std::size_t start = line.find(announcement_mark);
  if (start == std::string::npos) return std::nullopt;
  std::istringstream words{line.substr(start + announcement_mark.size())};
  std::string node;
  Endpoint endpoint;
  std::string rest;
  std::getline(words >> node >> endpoint.address >> endpoint.port >> std::ws, rest);
  const auto secrets = Secrets::from_line(rest);
  if (!secrets) return std::nullopt;
  return Announcement{node, endpoint, *secrets};
}

SlurmSteps::SlurmSteps(EventLoop& loop, const Options& options, const Texts& hosts)
    : options_(options) {
  // A step cannot span the components of a heterogeneous job. And srun aborts a whole step when its
  // connection to one node is reset, even with --no-kill.
  std::map<int, Texts> groups;
  int count = 0;
  for (const std::string& host : hosts) {
    if (!options.allocation.has_slurm_node(host)) continue;
    const int component = options.allocation.het_group(host).value_or(0);
    groups[options.keep_going ? count : component].push_back(host);
    ++count;
  }
  if (count == 1) return;
  for (const auto& [key, nodes] : groups) start(loop, nodes);
}

SlurmSteps::~SlurmSteps() {
  Time end = Clock::now();
  if (adopted_ == tasks_.size()) end += time_for_step_to_end;
  std::vector<pid_t> running;
  for (const Step& step : steps_) {
    if (await_exit(step.pid, end)) continue;
    kill(step.pid, SIGTERM);
    running.push_back(step.pid);
  }
  end = Clock::now() + time_for_step_to_end;
  for (const pid_t srun : running) {
    // Not its group: srun has a child that cancels the step if srun is killed.
    if (!await_exit(srun, end) && kill(srun, SIGKILL) == 0) await_exit(srun, never);
  }
}

void SlurmSteps::start(EventLoop& loop, const Texts& nodes) {
  Child srun = start_command(step_command(options_.allocation, nodes));
  Step& step = steps_.emplace_back();
  step.pid = srun.pid;
  step.output.emplace(loop, std::move(srun.socket), EPOLLIN, [this, &step] { read_output(step); });
  step.errors.emplace(loop, std::move(srun.errors));
  step.unannounced = nodes.size();
  awaited_ += nodes.size();
  for (const std::string& node : nodes) tasks_.try_emplace(node, Task{&step, {}});
}

void SlurmSteps::read_output(Step& step) {
  const auto bytes = read_some(step.output->fd(), stream_window);
  if (!bytes) {
    awaited_ -= std::exchange(step.unannounced, 0);
    return step.output->close();
  }
  step.text += *bytes;
  const std::size_t whole = step.text.rfind('\n') + 1;
  std::istringstream lines{step.text.substr(0, whole)};
  step.text.erase(0, whole);
  for (std::string line; std::getline(lines, line);) {
    auto announcement = Announcement::from_line(line);  // A task prolog may print other lines.
    const auto task = announcement ? tasks_.find(announcement->node) : tasks_.end();
    if (task == tasks_.end() || task->second.step != &step || task->second.announcement) continue;
    task->second.announcement = std::move(announcement);
    --step.unannounced;
    --awaited_;
    any_announced_ = true;
    silent_beats_ = 0;
  }
}

bool SlurmSteps::settled() const {
  return awaited_ == 0 || silent_beats_ > (any_announced_ ? most_straggling_beats
                                                          : options_.host_timeout / beat_interval);
}

const Announcement* SlurmSteps::announcement_of(const std::string& node) const {
  const auto task = tasks_.find(node);
  return task != tasks_.end() && task->second.announcement ? &*task->second.announcement : nullptr;
}

std::string SlurmSteps::last_words(const std::string& node) {
  const auto task = tasks_.find(node);
  return task != tasks_.end() ? task->second.step->errors->collect() : "";
}

std::vector<pid_t> SlurmSteps::sessions() const {
  std::vector<pid_t> sessions;
  sessions.reserve(steps_.size());
  for (const Step& step : steps_) sessions.push_back(step.pid);
  return sessions;
}

}  // namespace tagwire::run
