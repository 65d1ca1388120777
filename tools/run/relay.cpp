#include "tools/run/relay.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>

#include <list>
#include <thread>

#include "lib/base/local_socket.hpp"
#include "tools/run/agent.hpp"
#include "tools/run/branches.hpp"
#include "tools/run/doors.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/pump.hpp"
#include "tools/run/slurm_steps.hpp"

namespace tagwire::run {
namespace {

/// Long enough for two attempts at a login to time out, and for a third.
constexpr std::uint32_t most_orphaned_beats = 20;
/// The oldest of those that have yet to say hello makes room for a new one.
constexpr std::size_t most_callers = 16;

class Relay {
 public:
  Relay(Child agent, const Secrets& secrets) : agent_(std::move(agent)), secrets_(secrets) {}

  void add_caller(Fd socket) {
    if (!socket) return;
    std::optional<Channel>& caller = callers_.emplace_back();
    caller.emplace(
        loop_, std::move(socket), [this, &caller](Frame frame) { on_frame(*caller, frame); },
        [] {});
    caller->expect(secrets_.call_text());
    caller->send_encoded(secrets_.answer_text());
  }

  void listen_at_port(Fd listener) { listen(port_, std::move(listener)); }

  void run() {
    while (!over_) {
      loop_.turn(next_beat_);
      if (Clock::now() >= next_beat_) beat();
      forget_callers();
      if (parent_ == nullptr && !may_get_parent()) over_ = true;
    }
    // Only our own way to the front end may have failed, and then it will adopt those below us.
    if (settings_.keep_going != 0 && settings_.below_front_end != 0 && !dismissed_) {
      branches_->release_relays();
    }
    const std::vector<pid_t> spared = branches_->sessions();
    agent_.socket.reset();
    branches_.reset();
    kill_descendants(spared);
  }

 private:
  [[nodiscard]] bool has_started() const { return next_beat_ != never; }
  [[nodiscard]] bool is_adoptable() const {
    return settings_.keep_going != 0 && settings_.below_front_end == 0;
  }

  [[nodiscard]] bool may_get_parent() const {
    if (!has_started()) return port_ || !callers_.empty();
    return is_adoptable() && silent_beats_ <= settings_.most_silent_beats + most_orphaned_beats;
  }

  void listen(std::optional<Watch>& watch, Fd listener) {
    if (!listener) return;
    watch.emplace(loop_, std::move(listener), EPOLLIN,
                  [this, &watch] { add_caller(accept_caller(watch->fd())); });
  }

  void forget_callers() {
    if (parent_ != nullptr && !parent_->is_open()) {
      parent_ = nullptr;
      silent_beats_ = settings_.most_silent_beats;
    }
    std::size_t excess = callers_.size() - std::min(callers_.size(), most_callers);
    callers_.remove_if([&](const std::optional<Channel>& caller) {
      if (&*caller == parent_ || (caller->is_open() && excess == 0)) return false;
      excess -= std::min<std::size_t>(excess, 1);
      return true;
    });
  }

  void beat() {
    next_beat_ = Clock::now() + beat_interval;
    branches_->beat();
    if (parent_ == nullptr || !suspended_) ++silent_beats_;
    if (parent_ == nullptr) return;
    acknowledge(true);
    if (parent_->flushed()) parent_->send(Kind::heartbeat, control::all_ranks);
    if (silent_beats_ > settings_.most_silent_beats) parent_->close();
  }

  void on_frame(Channel& caller, Frame frame) {
    if (frame.kind == Kind::hello) return take_parent(caller, frame);
    if (&caller != parent_) return;
    silent_beats_ = 0;
    switch (frame.kind) {
      case Kind::heartbeat: return;
      case Kind::forward: return branches_->send(frame.rank, control::as_text(frame.payload));
      case Kind::for_all:
        branches_->send_to_relays(control::encode(frame.kind, frame.rank, frame.payload));
        [[fallthrough]];
      case Kind::for_host: return read_letter(frame);
      case Kind::acknowledged: return ledger_.on_acknowledged(frame.take<std::uint64_t>());
      case Kind::resend:
        for (const Letter& letter : ledger_.unacknowledged()) send_up(letter);
        return;
      case Kind::dismiss: over_ = dismissed_ = true; return;
      default: throw Error(Errc::peer_failed, "a relay's parent sent an unknown message");
    }
  }

  void take_parent(Channel& caller, Frame hello) {
    settings_ = hello.take<RelaySettings>();
    if (settings_.has_started != 0 && !has_started()) {
      throw Error(Errc::peer_failed, "the job's processes on this host are gone");
    }
    if (parent_ != nullptr) parent_->close();
    parent_ = &caller;
    silent_beats_ = 0;
    if (has_started()) return;

    number_ = hello.rank;
    next_beat_ = Clock::now() + beat_interval;
    branches_->add_agent(std::move(agent_), settings_.most_silent_beats);
    if (is_adoptable()) {
      listen(door_, open_door(secrets_.door));
      prctl(PR_SET_PDEATHSIG, 0);  // A wrapper in place of ssh may have handed it down.
    } else if (port_) {
      port_->close();
    }
    write_letter(Kind::hello, 0, {});
  }

  void read_letter(Frame frame) {
    const std::uint64_t number = Letter::open(frame);
    if (number <= ledger_.last_received()) return;
    ledger_.on_received(number, frame.payload.size());
    acknowledge(false);
    if (frame.kind == Kind::adopt) return adopt(frame);
    if (frame.kind == Kind::signal) suspended_ = Frame{frame}.take<std::int32_t>() == SIGTSTP;
    branches_->send(own_agent, control::encode(frame.kind, frame.rank, frame.payload));
  }

  void acknowledge(bool at_beat) {
    if (!ledger_.take_debt(at_beat)) return;
    parent_->send(Kind::acknowledged, number_, bytes_of(ledger_.last_received()));
  }

  void adopt(Frame frame) {
    try {
      branches_->adopt(frame.rank, Adoption::parse(frame));
    } catch (const Error& error) {
      on_lost(frame.rank, {false, false, error.what()});
    }
  }

  void from_below(Rank branch, Frame frame) {
    if (branch == own_agent) return write_letter(frame.kind, frame.rank, frame.payload);
    if (parent_ != nullptr) parent_->send(frame.kind, frame.rank, frame.payload);
  }

  void on_lost(Rank branch, const Loss& loss) {
    if (branch == own_agent) kill_descendants(branches_->sessions());
    write_letter(Kind::branch_lost, branch, loss.serialize());
  }

  void write_letter(Kind kind, Rank rank, Bytes payload) {
    Letter letter(++letters_, kind, rank, payload);
    send_up(letter);
    ledger_.keep(std::move(letter));
  }

  void send_up(const Letter& letter) {
    if (parent_ != nullptr) parent_->send(Kind::from_host, number_, letter.bytes());
  }

  Child agent_;  ///< Until it is a branch.
  Secrets secrets_;
  EventLoop loop_;
  std::optional<Branches> branches_{
      std::in_place, loop_,
      Branches::Handlers{[this](Rank branch, Frame frame) { from_below(branch, frame); },
                         [this](Rank branch, const Loss& loss) { on_lost(branch, loss); }}};
  std::optional<Watch> port_;
  std::optional<Watch> door_;
  std::list<std::optional<Channel>> callers_;
  Channel* parent_ = nullptr;  ///< The last of them to say hello.
  Rank number_ = 0;
  RelaySettings settings_{};
  Ledger ledger_;
  std::uint64_t letters_ = 0;
  Time next_beat_ = never;
  std::uint32_t silent_beats_ = 0;
  bool suspended_ = false;
  bool dismissed_ = false;
  bool over_ = false;
};

// One byte at a time, since what follows is for another reader.
std::string read_line(int fd) {
  std::string line;
  for (char letter = 0; letter != '\n' && line.size() < 256 && read(fd, &letter, 1) == 1;)
    line += letter;
  return line;
}

void copy_input_to(int socket) {
  std::thread{[socket] {
    copy_stream(STDIN_FILENO, socket);
    shutdown(socket, SHUT_WR);
  }}.detach();
}

}  // namespace

int relay_for_login() {
  const auto secrets = Secrets::from_line(read_line(STDIN_FILENO));
  if (!secrets) {
    fmt::print(stderr, "this host has tagwire-run {} and the job was started by another version\n",
               TAGWIRE_VERSION);
    return EXIT_FAILURE;
  }
  if (Fd running = knock(secrets->door)) {
    const int socket = running.release();
    copy_input_to(socket);
    copy_stream(socket, STDOUT_FILENO);
    return EXIT_SUCCESS;
  }
  Relay relay(start_agent(), *secrets);
  auto ends = stream_pair();
  const int socket = ends.second.release();
  copy_input_to(socket);
  std::thread{copy_stream, socket, STDOUT_FILENO}.detach();
  relay.add_caller(std::move(ends.first));
  relay.run();
  return EXIT_SUCCESS;
}

int relay_for_step() {
  const char* node = std::getenv("SLURMD_NODENAME");
  const char* srun_address = std::getenv("SLURM_LAUNCH_NODE_IPADDR");
  if (node == nullptr || srun_address == nullptr) {
    throw Error(Errc::bad_setting, "this option is for the tasks of tagwire-run's own Slurm step");
  }
  Announcement announcement{node, {}, Secrets::draw()};
  Relay relay(start_agent(), announcement.secrets);
  relay.listen_at_port(open_port(srun_address, announcement.endpoint));
  const std::string line = announcement.to_line();
  checked(write(STDOUT_FILENO, line.data(), line.size()), "answer the front end");
  relay.run();
  return EXIT_SUCCESS;
}

}  // namespace tagwire::run
