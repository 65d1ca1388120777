#include "tools/run/nodes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "tools/run/doors.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/remote.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

std::uint32_t beats_of(std::chrono::seconds time) {
  return static_cast<std::uint32_t>(time / beat_interval);
}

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

Nodes::Nodes(EventLoop& loop, const Options& options, Child local, Handlers handlers)
    : options_(options),
      handlers_(std::move(handlers)),
      by_rank_(options.ranks),
      running_(options.shares.size()),
      branches_(loop, {[this](Rank branch, Frame frame) { on_frame(branch, frame); },
                       [this](Rank branch, const Loss& loss) {
                         on_branch_lost(nullptr, branch, loss);
                       }}) {
  if (local.socket) branches_.add_agent(std::move(local), 0);
  steps_.emplace(loop, options);
  for (const Share& share : options.shares) {
    Node& node = nodes_.emplace_back();
    node.share = &share;
    node.number = static_cast<Rank>(nodes_.size() - 1);
    for (const auto& member : share.members) by_rank_[member.rank] = &node;
    if (node.is_local()) {
      local_ = &node;
      node.heard = true;
    } else {
      next_beat_ = Clock::now() + beat_interval;
    }
    launch(node);
  }
  if (steps_->settled()) grow_tree();
}

void Nodes::launch(Node& node) {
  const bool remote = !node.is_local();
  NodePlan plan{{.key = key_,
                 .size = options_.ranks,
                 .placement = options_.placement,
                 .patience_ms = static_cast<std::uint32_t>(
                     std::min<Duration>(options_.deadlock_after, 1000h) / 1ms),
                 .most_silent_beats = remote ? beats_of(options_.host_timeout) : 0,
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
  send(node, Kind::launch, control::all_ranks, plan.serialize());
}

std::string Nodes::where(Rank rank) const {
  const std::string& host = by_rank_.at(rank)->share->host;
  return !host.empty() ? " on " + host : nodes_.size() > 1 ? " on this host" : "";
}

void Nodes::send(Kind kind, Rank rank, Bytes payload) {
  if (rank == control::all_ranks) return broadcast(kind, rank, payload);
  send(*by_rank_.at(rank), kind, rank, payload);
}

void Nodes::broadcast(Kind kind, Rank rank, Bytes payload) {
  if (local_ != nullptr) send(*local_, kind, rank, payload);
  if (local_ != nullptr && nodes_.size() == 1) return;
  Letter letter(++letters_, kind, rank, payload);
  branches_.send_to_relays(control::encode(Kind::for_all, 0, letter.bytes()));
  broadcasts_.keep(std::move(letter));
}

void Nodes::send(Node& node, Kind kind, Rank rank, Bytes payload) {
  if (node.is_local()) return branches_.send(own_agent, control::encode(kind, rank, payload));
  if (node.lost) return;
  Letter letter(++letters_, kind, rank, payload);
  route(node, Kind::for_host, letter.bytes());
  node.ledger.keep(std::move(letter));
}

void Nodes::route(const Node& node, Kind kind, Bytes payload) {
  std::string frame = control::encode(kind, node.number, payload);
  const Node* hop = &node;
  for (; hop->parent != nullptr; hop = hop->parent) {
    frame = control::encode(Kind::forward, hop->number, control::text_bytes(frame));
  }
  branches_.send(hop->number, frame);
}

void Nodes::acknowledge(Node& node, bool at_beat) {
  if (!node.ledger.take_debt(at_beat)) return;
  route(node, Kind::acknowledged, bytes_of(node.ledger.last_received()));
}

void Nodes::give_up_on_strangers() {
  has_tree_ = true;
  for (Node& node : nodes_) {
    if (!node.heard) finish(node);
  }
}

Time Nodes::advance() {
  if (Clock::now() >= next_beat_) {
    next_beat_ = Clock::now() + beat_interval;
    steps_->beat();
    branches_.beat();
    std::uint64_t seen_by_all = letters_;
    for (Node& node : nodes_) {
      if (node.is_local() || node.lost) continue;
      acknowledge(node, true);
      seen_by_all = std::min(seen_by_all, node.ledger.last_acknowledged());
    }
    broadcasts_.on_acknowledged(seen_by_all);
  }
  if (!has_tree_ && steps_->settled()) grow_tree();
  return done() ? Clock::now() : next_beat_;
}

// Level by level. Each level's hosts are dealt out to those of the one above.
void Nodes::grow_tree() {
  has_tree_ = true;
  std::vector<Node*> above{nullptr};
  std::vector<Node*> level;
  for (Node& node : nodes_) {
    if (node.is_local()) continue;
    if (const Announcement* announcement = steps_->announcement_of(node.share->host)) {
      node.secrets = announcement->secrets;
      node.endpoint = announcement->endpoint;
    }
    // Only we can run srun, or reach an address of our own loopback interface.
    const bool ours = options_.allocation.is_slurm() &&
                      (node.endpoint.address.empty() || is_loopback(node.endpoint));
    if (level.size() == above.size() * options_.fan_out) above = std::exchange(level, {});
    attach(node, ours ? nullptr : above[level.size() % above.size()]);
    level.push_back(&node);
  }
}

void Nodes::attach(Node& node, Node* parent) {
  if (node.parent != nullptr) std::erase(node.parent->children, &node);
  node.parent = parent;
  const Adoption adoption{node.secrets,
                          {.most_silent_beats = beats_of(options_.host_timeout),
                           .keep_going = options_.keep_going,
                           .below_front_end = parent == nullptr,
                           .has_started = node.heard},
                          node.endpoint,
                          login_command(options_, node.share->host, parent != nullptr)};
  if (parent == nullptr) {
    branches_.adopt(node.number, adoption);
  } else {
    parent->children.push_back(&node);
    send(*parent, Kind::adopt, node.number, adoption.serialize());
  }
  repeat_letters(node);
}

// These are on the new way before any later letter, so a host never sees a gap. A parent's come
// first, since one of them may tell it to adopt its child.
void Nodes::repeat_letters(const Node& node) {
  std::map<std::uint64_t, Bytes> letters;
  for (const Ledger* ledger : {&node.ledger, &std::as_const(broadcasts_)}) {
    for (const Letter& it : ledger->unacknowledged()) letters[it.number()] = it.bytes();
  }
  for (const auto& [number, bytes] : letters) route(node, Kind::for_host, bytes);
  route(node, Kind::resend);
  for (const Node* child : node.children) repeat_letters(*child);
}

void Nodes::on_frame(Rank branch, Frame frame) {
  if (branch == own_agent) return from_agent(*local_, frame);
  Node& node = nodes_.at(frame.rank);
  if (node.lost) return;
  if (frame.kind == Kind::acknowledged) {
    return node.ledger.on_acknowledged(frame.take<std::uint64_t>());
  }
  const std::uint64_t number = Letter::open(frame);
  if (number != node.ledger.last_received() + 1) return;  // A repeat, or it will be repeated.
  node.ledger.on_received(number, frame.payload.size());
  acknowledge(node, false);
  if (frame.kind == Kind::hello) {
    node.heard = true;
    if (!node.endpoint.address.empty()) steps_->on_adopted();
  } else if (frame.kind == Kind::branch_lost) {
    on_branch_lost(&node, frame.rank, Loss::parse(frame));
  } else {
    from_agent(node, frame);
  }
}

void Nodes::from_agent(Node& node, Frame frame) {
  if (frame.kind == Kind::done) finish(node);
  if (!node.done) handlers_.on_frame(frame);
}

void Nodes::on_branch_lost(Node* parent, Rank branch, const Loss& loss) {
  if (done()) return;
  if (branch == own_agent) {
    return parent != nullptr ? lose_agent(*parent, describe(*parent, loss)) : on_local_agent_lost();
  }
  Node& node = nodes_.at(branch);
  const bool wanted = node.heard || !node.done;
  if (wanted && !loss.answered) {
    // Hosts may be unable to log in to each other, and a firewall may guard their ports.
    if (parent != nullptr) return attach(node, nullptr);
    if (!std::exchange(node.endpoint, {}).address.empty()) return attach(node, nullptr);
  }
  lose_relay(node, describe(node, loss));
}

void Nodes::on_local_agent_lost() {
  std::vector<pid_t> spared = branches_.sessions();
  for (const pid_t srun : steps_->sessions()) spared.push_back(srun);
  kill_descendants(spared);
  lose_agent(*local_, "the node's agent (tagwire-agent) died, so its ranks were killed");
}

std::string Nodes::describe(const Node& node, const Loss& loss) {
  const std::string& host = node.share->host;
  if (loss.silent) {
    return fmt::format("host {} has not answered for {} s (see --host-timeout)", host,
                       options_.host_timeout.count());
  }
  const bool ask_srun = loss.last_words.empty() && !node.endpoint.address.empty();
  const std::string words = ask_srun ? steps_->last_words(host) : loss.last_words;
  return fmt::format("{} host {}{}{}",
                     loss.answered || node.heard ? "lost the agent on" : "cannot start an agent on",
                     host, words.empty() ? "" : ": ", words);
}

void Nodes::lose_relay(Node& node, const std::string& text) {
  node.lost = true;
  node.ledger = {};
  if (node.parent != nullptr) std::erase(node.parent->children, &node);
  lose_agent(node, text);
  for (Node* orphan : std::exchange(node.children, {})) {
    if (options_.keep_going && node.heard && !done()) {
      attach(*orphan, node.parent);
    } else {
      lose_relay(*orphan, text);
    }
  }
}

void Nodes::lose_agent(Node& node, const std::string& text) {
  if (node.done) return;
  finish(node);
  handlers_.on_lost(*node.share, text, node.heard);
}

void Nodes::finish(Node& node) {
  // The hosts are free at once: the reader of the output may take its time.
  if (!std::exchange(node.done, true) && --running_ == 0) branches_.close();
}

}  // namespace tagwire::run
