#include "tools/run/nodes.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>

#include "lib/base/parse.hpp"
#include "tools/run/process_tree.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_last_words = 1000;
constexpr auto time_to_log_out = 2s;

/// A login on another host has neither our directory nor our settings.
Program carried_over(Program program) {
  std::vector<std::string> variables;
  for (char** it = environ; *it != nullptr; ++it) {
    const std::string_view variable = *it;
    if (variable.starts_with("TAGWIRE_") || variable.starts_with("FI_") ||
        is_hidden_from_srun(variable))
      variables.emplace_back(variable);
  }
  program.variables.insert(program.variables.begin(), variables.begin(), variables.end());
  std::error_code unknown;
  const std::filesystem::path here = std::filesystem::current_path(unknown);
  program.directory = program.directory.empty() ? here : here / program.directory;
  return program;
}

}  // namespace

Nodes::Nodes(EventLoop& loop, const Options& options, AgentProcess local, Handlers handlers)
    : loop_(loop), options_(options), handlers_(std::move(handlers)), by_rank_(options.ranks) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;  // Each host takes two.
  setrlimit(RLIMIT_NOFILE, &descriptors);
  for (const Share& share : options.shares) {
    Node& node = nodes_.emplace_back();
    node.share = &share;
    for (const auto& member : share.members) by_rank_[member.rank] = &node;
    start(node, share.host.empty() ? std::exchange(local, {}) : AgentProcess{});
    launch(node);
  }
}

Nodes::~Nodes() {
  for (Node& node : nodes_) node.channel.reset();
  const Time end = Clock::now() + time_to_log_out;
  for (const Node& node : nodes_) {
    while (waitpid(node.pid, nullptr, node.share->host.empty() ? 0 : WNOHANG) == 0) {
      if (Clock::now() > end) kill(-node.pid, SIGKILL);
      std::this_thread::sleep_for(1ms);
    }
  }
}

void Nodes::start(Node& node, AgentProcess agent) {
  const bool remote = !node.share->host.empty();
  if (remote) {
    RemoteShell shell = start_remote_agent(options_, node.share->host);
    agent = std::move(shell.process);
    node.errors.emplace(loop_, std::move(shell.errors), EPOLLIN,
                        [this, &node] { read_errors(node); });
    next_beat_ = Clock::now() + beat_interval;
  }
  node.pid = agent.pid;
  const auto on_frame = [this, &node](Frame frame) {
    node.silent_beats = 0;
    if (frame.kind == Kind::done) return finish(node);
    if (frame.kind != Kind::heartbeat) handlers_.on_frame(frame);
  };
  node.channel.emplace(loop_, std::move(agent.socket), on_frame,
                       [this, &node] { on_closed(node); });
  if (remote) node.channel->greet(greeting_with(random_word()));
  ++running_;
}

void Nodes::launch(Node& node) {
  const bool remote = !node.share->host.empty();
  NodePlan plan{{.key = key_,
                 .size = options_.ranks,
                 .placement = options_.placement,
                 .patience_ms = static_cast<std::uint32_t>(
                     std::min<Duration>(options_.deadlock_after, 1000h) / 1ms),
                 .most_silent_beats =
                     remote ? static_cast<std::uint32_t>(options_.host_timeout / beat_interval) : 0,
                 .input_rank = options_.input_rank,
                 .is_survey = options_.is_survey,
                 .terminal_output = isatty(STDOUT_FILENO) != 0,
                 .explain = options_.explain,
                 .keep_going = options_.keep_going},
                options_.programs,
                node.share->members,
                {options_.cpu_set, node.share->cpu_lists},
                options_.preloads};
  if (remote) std::ranges::transform(plan.programs, plan.programs.begin(), carried_over);
  node.channel->send(Kind::launch, control::all_ranks, plan.serialize());
}

std::string Nodes::where(Rank rank) const {
  const std::string& host = by_rank_.at(rank)->share->host;
  return !host.empty() ? " on " + host : nodes_.size() > 1 ? " on this host" : "";
}

void Nodes::send(Kind kind, Rank rank, Bytes head) {
  for (Node& node : nodes_) {
    if (!node.done) node.channel->send(kind, rank, head);
  }
}

void Nodes::give_up_on_strangers() {
  for (Node& node : nodes_) {
    if (node.done || node.channel->greeted()) continue;
    node.channel->close();
    kill(-node.pid, SIGKILL);
    finish(node);
  }
}

// Silence is counted in beats and not read off the clock, so that a suspended runner blames nobody.
Time Nodes::advance() {
  if (Clock::now() < next_beat_) return next_beat_;
  next_beat_ = Clock::now() + beat_interval;
  for (Node& node : nodes_) {
    if (node.done || node.share->host.empty()) continue;
    if (node.channel->flushed()) node.channel->send(Kind::heartbeat, control::all_ranks);
    if (++node.silent_beats * beat_interval <= options_.host_timeout) continue;
    kill(-node.pid, SIGKILL);
    lose(node, fmt::format("host {} has not answered for {} s (see --host-timeout)",
                           node.share->host, options_.host_timeout.count()));
  }
  return done() ? Clock::now() : next_beat_;
}

void Nodes::read_errors(Node& node) {
  const auto bytes = read_some(node.errors->fd(), stream_window);
  if (!bytes) return node.errors->close();
  std::string& words = node.last_words += *bytes;
  words.erase(0, words.size() - std::min(words.size(), most_last_words));
}

void Nodes::on_closed(Node& node) {
  if (node.done) return;
  const std::string& host = node.share->host;
  if (host.empty()) {
    // Children in our own session came with the shell that became us, as in `> >(tee log)`.
    std::vector<pid_t> spared{getsid(0)};
    for (const Node& other : nodes_) {
      if (&other != &node) spared.push_back(other.pid);
    }
    kill_descendants(spared);
    return lose(node, "the node's agent (tagwire-agent) died, so its ranks were killed");
  }
  for (pollfd more{node.errors->fd(), POLLIN, 0};
       node.errors->is_open() && poll(&more, 1, 100) == 1;) {
    read_errors(node);
  }
  std::string words{trimmed(node.last_words)};
  std::erase(words, '\r');
  std::ranges::replace(words, '\n', ' ');
  const char* what = node.channel->greeted() ? "lost the agent on" : "cannot start an agent on";
  lose(node, fmt::format("{} host {}{}{}", what, host, words.empty() ? "" : ": ", words));
}

void Nodes::finish(Node& node) { running_ -= std::exchange(node.done, true) ? 0 : 1; }

void Nodes::lose(Node& node, const std::string& text) {
  node.channel->close();
  finish(node);
  handlers_.on_lost(*node.share, text);
}

}  // namespace tagwire::run
