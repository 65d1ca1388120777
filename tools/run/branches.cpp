#include "tools/run/branches.hpp"

#include <sys/resource.h>

#include <csignal>

#include "tools/run/doors.hpp"

namespace tagwire::run {
namespace {

constexpr std::chrono::seconds time_to_log_out{2};
/// A firewall may drop a connection without a word, and there are other ways to the host.
constexpr std::uint32_t most_dialling_beats = 4;

/// The child may not have made its group yet.
void kill_with_group(pid_t child) {
  if (child != 0 && kill(-child, SIGKILL) < 0) kill(child, SIGKILL);
}

}  // namespace

Branches::Branches(EventLoop& loop, Handlers handlers)
    : loop_(loop), handlers_(std::move(handlers)) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  descriptors.rlim_cur = descriptors.rlim_max;  // Each login takes two.
  setrlimit(RLIMIT_NOFILE, &descriptors);
}

void Branches::close() {
  if (!released_) send_to_relays(control::encode(Kind::dismiss, 0));
  for (const auto& [number, branch] : std::exchange(open_, {})) {
    if (!branch->channel->greeted()) kill_with_group(branch->pid);
    branch->channel->close();
  }
}

Branches::~Branches() {
  close();
  const Time end = Clock::now() + time_to_log_out;
  for (const Branch& branch : all_) {
    if (branch.number == own_agent) {
      await_exit(branch.pid, never);
    } else if (branch.pid != 0 && !released_ && !await_exit(branch.pid, end)) {
      kill_with_group(branch.pid);
      await_exit(branch.pid, never);
    }
  }
}

void Branches::add_agent(Child agent, std::uint32_t most_silent_beats) {
  add(own_agent, std::move(agent), most_silent_beats);
}

void Branches::adopt(Rank host, const Adoption& adoption) {
  const bool dials = !adoption.endpoint.address.empty();
  Child way = dials ? Child{0, dial(adoption.endpoint), {}} : start_command(adoption.login);
  Channel& channel = *add(host, std::move(way), adoption.settings.most_silent_beats).channel;
  channel.send_encoded((dials ? "" : adoption.secrets.to_line()) + adoption.secrets.call_text());
  channel.expect(adoption.secrets.answer_text());
  channel.send(Kind::hello, host, bytes_of(adoption.settings));
}

Branches::Branch& Branches::add(Rank number, Child child, std::uint32_t most_silent_beats) {
  Branch& branch = all_.emplace_back();
  branch.number = number;
  branch.pid = child.pid;
  branch.most_silent_beats = most_silent_beats;
  const auto on_frame = [this, &branch](Frame frame) {
    branch.silent_beats = 0;
    if (frame.kind == Kind::last_words) {
      branch.last_words = control::as_text(frame.payload);
    } else if (frame.kind != Kind::heartbeat) {
      handlers_.on_frame(branch.number, frame);
    }
  };
  branch.channel.emplace(loop_, std::move(child.socket), on_frame,
                         [this, &branch] { lose(branch, false); });
  if (child.errors) branch.errors.emplace(loop_, std::move(child.errors));
  open_[number] = &branch;
  return branch;
}

void Branches::send(Rank branch, std::string_view frame) {
  const auto found = open_.find(branch);
  if (found != open_.end()) found->second->channel->send_encoded(frame);
}

void Branches::send_to_relays(std::string_view frame) {
  for (const auto& [number, branch] : open_) {
    if (number != own_agent) branch->channel->send_encoded(frame);
  }
}

void Branches::beat() {
  std::vector<Branch*> silent;
  for (const auto& [number, branch] : open_) {
    if (branch->most_silent_beats == 0) continue;
    Channel& channel = *branch->channel;
    if (channel.flushed()) channel.send(Kind::heartbeat, control::all_ranks);
    const bool dialling = branch->pid == 0 && !channel.greeted();
    if (++branch->silent_beats > (dialling ? most_dialling_beats : branch->most_silent_beats)) {
      silent.push_back(branch);
    }
  }
  for (Branch* branch : silent) lose(*branch, true);
}

void Branches::lose(Branch& branch, bool silent) {
  open_.erase(branch.number);
  branch.channel->close();
  if (silent) kill_with_group(branch.pid);
  if (branch.errors && !silent) branch.last_words = branch.errors->collect();
  handlers_.on_lost(branch.number, {branch.channel->greeted(), silent, branch.last_words});
}

std::vector<pid_t> Branches::sessions() const {
  // Children in our own session came with the shell that became us, as in `> >(tee log)`.
  std::vector<pid_t> sessions{getsid(0)};
  for (const Branch& branch : all_) {
    if (branch.number != own_agent && branch.pid != 0) sessions.push_back(branch.pid);
  }
  return sessions;
}

}  // namespace tagwire::run
