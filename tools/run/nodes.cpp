#include "tools/run/nodes.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "tools/run/doors.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/remote.hpp"

namespace tagwire::run {

Nodes::Nodes(EventLoop& loop, const Options& options, Child local, Handlers handlers)
    : loop_(loop),
      options_(options),
      handlers_(std::move(handlers)),
      branches_(loop, {[this](Rank branch, Frame frame) { on_frame(branch, frame); },
                       [this](Rank branch, const Loss& loss) {
                         on_branch_lost(nullptr, branch, loss);
                       }}) {
  if (!local.socket) return;
  branches_.add_agent(std::move(local), 0);
  local_ = &add_node("");
  local_->heard = true;
}

Nodes::Node& Nodes::add_node(const std::string& host) {
  Node& node = nodes_.emplace_back();
  node.host = host;
  node.number = static_cast<Rank>(nodes_.size() - 1);
  return *(by_name_[host] = &node);
}

std::vector<Rank> Nodes::enlist(const Texts& hosts) {
  Texts lacking;
  for (const std::string& host : hosts) {
    if (by_name_.contains(host) && !has_lost(host)) continue;
    // It was forked before there were threads and logins.
    if (host.empty())
      throw Error(Errc::unreachable, "the agent on tagwire-run's own host has died");
    lacking.push_back(host);
  }
  if (!lacking.empty()) {
    Intake& intake = intakes_.emplace_back(loop_, options_, lacking);
    for (const std::string& host : lacking) {
      intake.unattached.emplace_back(&add_node(host))->steps = &intake.steps;
    }
    next_beat_ = std::min(next_beat_, Clock::now() + beat_interval);
  }
  std::vector<Rank> numbers;
  numbers.reserve(hosts.size());
  for (const std::string& host : hosts) numbers.push_back(by_name_.at(host)->number);
  return numbers;
}

bool Nodes::has_lost(const std::string& host) const {
  const auto found = by_name_.find(host);
  return found != by_name_.end() && found->second->gone;
}

void Nodes::broadcast(Kind kind, Rank rank, Bytes payload) {
  if (local_ != nullptr) send(local_->number, kind, rank, payload);
  if (intakes_.empty()) return;
  Letter letter(++letters_, kind, rank, payload);
  branches_.send_to_relays(control::encode(Kind::for_all, 0, letter.bytes()));
  broadcasts_.keep(std::move(letter));
}

void Nodes::send(Rank host, Kind kind, Rank rank, Bytes payload) {
  Node& node = nodes_.at(host);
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

std::vector<Rank> Nodes::give_up_on_unheard() {
  for (Intake& intake : intakes_) intake.unattached.clear();
  std::vector<Rank> unheard;
  for (Node& node : nodes_) {
    if (!node.heard && !std::exchange(node.gone, true)) unheard.push_back(node.number);
  }
  return unheard;
}

void Nodes::close() {
  closed_ = true;
  branches_.close();
}

Time Nodes::advance() {
  if (Clock::now() >= next_beat_) {
    next_beat_ = Clock::now() + beat_interval;
    for (Intake& intake : intakes_) intake.steps.beat();
    branches_.beat();
    std::uint64_t seen_by_all = letters_;
    for (Node& node : nodes_) {
      if (node.is_local() || node.lost) continue;
      acknowledge(node, true);
      seen_by_all = std::min(seen_by_all, node.ledger.last_acknowledged());
    }
    broadcasts_.on_acknowledged(seen_by_all);
  }
  for (Intake& intake : intakes_) {
    if (!intake.unattached.empty() && intake.steps.settled()) grow_tree(intake);
  }
  return next_beat_;
}

// Level by level. Each level's hosts are dealt out to those of the one above.
void Nodes::grow_tree(Intake& intake) {
  std::vector<Node*> above{nullptr};
  std::vector<Node*> level;
  for (Node* const next : std::exchange(intake.unattached, {})) {
    Node& node = *next;
    if (const Announcement* announcement = intake.steps.announcement_of(node.host)) {
      node.secrets = announcement->secrets;
      node.endpoint = announcement->endpoint;
    }
    // Only we can run srun, or reach an address of our own loopback interface.
    const bool ours = options_.allocation.is_slurm() &&
                      (node.endpoint.address.empty() || is_loopback(node.endpoint));
    if (level.size() == above.size() * options_.fan_out) above = std::exchange(level, {});
    Node* const parent = above[level.size() % above.size()];
    attach(node, ours || (parent != nullptr && parent->lost) ? nullptr : parent);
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
                          login_command(options_, node.host, parent != nullptr)};
  if (parent == nullptr) {
    try {
      branches_.adopt(node.number, adoption);
    } catch (const Error& error) {
      return lose_relay(node, describe(node, {false, false, error.what()}));
    }
  } else {
    parent->children.push_back(&node);
    send(parent->number, Kind::adopt, node.number, adoption.serialize());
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
  if (branch == own_agent) return handlers_.on_frame(local_->number, frame);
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
    if (!node.endpoint.address.empty()) node.steps->on_adopted();
  } else if (frame.kind == Kind::branch_lost) {
    on_branch_lost(&node, frame.rank, Loss::parse(frame));
  } else if (!node.gone) {
    handlers_.on_frame(node.number, frame);
  }
}

void Nodes::on_branch_lost(Node* parent, Rank branch, const Loss& loss) {
  if (closed_) return;
  if (branch == own_agent) {
    return parent != nullptr ? lose_agent(*parent, describe(*parent, loss)) : on_local_agent_lost();
  }
  Node& node = nodes_.at(branch);
  const bool wanted = node.heard || !node.gone;
  if (wanted && !loss.answered) {
    // Hosts may be unable to log in to each other, and a firewall may guard their ports.
    if (parent != nullptr) return attach(node, nullptr);
    if (!std::exchange(node.endpoint, {}).address.empty()) return attach(node, nullptr);
  }
  lose_relay(node, describe(node, loss));
}

void Nodes::on_local_agent_lost() {
  std::vector<pid_t> spared = branches_.sessions();
  for (const Intake& intake : intakes_) {
    for (const pid_t srun : intake.steps.sessions()) spared.push_back(srun);
  }
  kill_descendants(spared);
  lose_agent(*local_, "the node's agent (tagwire-agent) died, so its ranks were killed");
}

std::string Nodes::describe(const Node& node, const Loss& loss) {
  const std::string& host = node.host;
  if (loss.silent) {
    return fmt::format("host {} has not answered for {} s (see --host-timeout)", host,
                       options_.host_timeout.count());
  }
  const bool ask_srun = loss.last_words.empty() && !node.endpoint.address.empty();
  const std::string words = ask_srun ? node.steps->last_words(host) : loss.last_words;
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
    if (options_.keep_going && node.heard && !closed_) {
      attach(*orphan, node.parent);
    } else {
      lose_relay(*orphan, text);
    }
  }
}

void Nodes::lose_agent(Node& node, const std::string& text) {
  if (!std::exchange(node.gone, true)) handlers_.on_lost(node.number, text, node.heard);
}

}  // namespace tagwire::run
