#include "lib/bootstrap/own_runner.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <list>
#include <mutex>
#include <set>

#include "lib/base/local_socket.hpp"
#include "lib/bootstrap/runner_client.hpp"

namespace tagwire {
namespace {

/// The loader's own name for the library may be relative to a directory that we have left.
std::filesystem::path directory_of_this_library() {
  const auto here = reinterpret_cast<std::uintptr_t>(&with_own_runner);
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;
  char dash = 0;
  for (std::string rest; std::getline(maps >> std::hex >> start >> dash >> end, rest);) {
    if (here < start || here >= end) continue;
    return std::filesystem::path{rest.substr(std::min(rest.find('/'), rest.size()))}.parent_path();
  }
  return {};
}

std::string find_own_runner() {
  const std::filesystem::path directory = directory_of_this_library();
  const auto installed = (directory / TAGWIRE_LIB_TO_BIN / "tagwire-run").lexically_normal();
  const auto in_build_tree = directory.parent_path() / "tools/tagwire-run";
  for (const auto& path : {installed, in_build_tree}) {
    if (path.is_absolute() && access(path.c_str(), F_OK) == 0) return path;
  }
  throw Error(Errc::system,
              fmt::format("cannot spawn without '{}', which is not installed", installed.native()));
}

pid_t start_own_runner(int connection) {
  std::string path = find_own_runner();
  std::string serve{control::serve_argument};
  std::vector<char*> arguments{path.data(), serve.data()};
  std::vector<char*> variables;
  // The ranks need these on every host. The runner itself must not get an MPI or a heap.
  for (char** it = environ; *it != nullptr; ++it) {
    const bool preloads = std::string_view{*it}.starts_with("LD_PRELOAD=");
    if (preloads || std::string_view{*it}.starts_with("LD_LIBRARY_PATH=")) arguments.push_back(*it);
    if (!preloads) variables.push_back(*it);
  }
  arguments.push_back(nullptr);
  variables.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, connection, STDIN_FILENO);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, path.c_str(), &actions, nullptr, arguments.data(), variables.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  errno = error;
  throw_system_error(fmt::format("start '{}'", path));
}

/// A tagwire-run that is our child. It ends its jobs if the connection ends before they have.
class OwnRunner {
 public:
  /// The result lasts as long as the process. Throws Error.
  static OwnRunner& start(const JobInfo& job) {
    const std::lock_guard lock{all().mutex};
    return all().runners.emplace_back(job);
  }

  /// Waits for those of this process. Unless `at_once`, it lets the finalized ones finish.
  static void end_all(bool at_once) {
    if (owner != getpid()) return;
    const std::lock_guard lock{all().mutex};
    std::fflush(stdout);  // A failure of theirs still ends us.
    for (OwnRunner& runner : all().runners) {
      if (at_once || !runner.finalized_) shutdown(runner.socket_, SHUT_WR);
      runner.reap();
    }
  }

  explicit OwnRunner(const JobInfo& job) {
    auto [ours, theirs] = stream_pair();
    const control::Client client{job.key, job.universe, job.universe_size, getpid()};
    checked(write(ours.get(), &client, sizeof client), "write to a socket");
    pid_ = start_own_runner(theirs.get());
    owner = getpid();
    theirs.reset();
    socket_ = ours.get();
    try {
      line_ = join_own_runner(std::move(ours));
    } catch (const Error&) {
      reap();
      throw Error(Errc::peer_failed, "the tagwire-run that was started to spawn has failed");
    }
  }

  [[nodiscard]] Bootstrap& line() const { return *line_; }

  void finalize() {
    finalized_ = true;
    line_->finalize();
  }

 private:
  struct All {
    std::mutex mutex;
    std::list<OwnRunner> runners;
  };

  /// Never destroyed, since other threads may use a runner while the process exits.
  static All& all() {
    static All& it = *new All;
    return it;
  }

  void reap() {
    if (const pid_t pid = std::exchange(pid_, 0); pid != 0) {
      uninterrupted([&] { return waitpid(pid, nullptr, 0); });
    }
  }

  static inline std::atomic<pid_t> owner = 0;  ///< The process that has started them all.

  pid_t pid_ = 0;
  int socket_ = -1;  ///< Belongs to the line.
  std::unique_ptr<Bootstrap> line_;
  std::atomic<bool> finalized_ = false;
};

/// This comes after all of atexit()'s handlers, any of which may be the one that finalizes.
[[gnu::destructor]] void await_own_runners() { OwnRunner::end_all(false); }

Rank usable_processors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
  return static_cast<Rank>(sysconf(_SC_NPROCESSORS_ONLN));
}

class WithOwnRunner final : public Bootstrap {
 public:
  explicit WithOwnRunner(std::unique_ptr<Bootstrap> launcher)
      : launcher_(std::move(launcher)), plain_(launcher_->info()) {
    plain_.universe = plain_.key;
    plain_.universe_size = std::max(plain_.size, usable_processors());
  }

  [[nodiscard]] const JobInfo& info() const override { return runner_ ? served_ : plain_; }
  void publish(std::string_view name, Bytes value) override { launcher_->publish(name, value); }
  std::vector<std::byte> lookup(Rank rank, std::string_view name) override {
    return launcher_->lookup(rank, name);
  }
  void enter_barrier(std::uint64_t vote) override { launcher_->enter_barrier(vote); }
  bool barrier_passed() override { return launcher_->barrier_passed(); }
  std::vector<std::int32_t> take_node_ids() override { return launcher_->take_node_ids(); }

  [[nodiscard]] int descriptor() const override {
    return runner_ ? either_.get() : launcher_->descriptor();
  }

  News hear() override {
    News news = runner_ ? hear_runner() : News{};
    news.barrier_passed = launcher_->hear().barrier_passed;
    return news;
  }

  // The runner cannot tell a deadlock from a wait for ranks that it does not know.
  void tell(const control::Report& report) override {
    if (!runner_) return;
    control::Report told = report;
    told.stuck = report.stuck && plain_.size == 1;
    runner_.load()->line().tell(told);
  }

  void spawn(std::uint32_t ticket, control::SpawnRequest request) override {
    if (!runner_) start_runner();
    runner_.load()->line().spawn(ticket, std::move(request));
    pending_.insert(ticket);
  }

  void finalize() override {
    try {
      if (OwnRunner* runner = runner_.exchange(nullptr)) runner->finalize();
    } catch (const Error&) {
      warn(runner_has_ended);
    }
    launcher_->finalize();
  }

  void rejoin() override {
    launcher_->rejoin();
    plain_.key = launcher_->info().key;
  }

  void abort(int code, std::string_view reason) noexcept override {
    OwnRunner::end_all(true);
    launcher_->abort(code, reason);
  }

 private:
  static constexpr const char* runner_has_ended =
      "the tagwire-run that was started to spawn has ended, and its ranks with it";

  void start_runner() {
    if (!either_) {
      either_.reset(checked(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor"));
      if (launcher_->descriptor() >= 0) watch(EPOLL_CTL_ADD, *launcher_);
    }
    OwnRunner& runner = OwnRunner::start(plain_);
    if (watched_ != nullptr) watch(EPOLL_CTL_DEL, *watched_);
    watched_ = &runner.line();
    watch(EPOLL_CTL_ADD, *watched_);
    served_ = plain_;
    if (plain_.size == 1) served_.patience = watched_->info().patience;
    // Under Yama, we may read the memory of our descendants, but they need leave to read ours.
    if (plain_.launcher == 0) prctl(PR_SET_PTRACER, watched_->info().launcher, 0, 0, 0);
    runner_ = &runner;
  }

  void watch(int change, const Bootstrap& source) {
    epoll_event event{EPOLLIN, {}};
    checked(epoll_ctl(either_.get(), change, source.descriptor(), &event), "watch the launcher");
  }

  News hear_runner() {
    News news;
    try {
      news = runner_.load()->line().hear();
    } catch (const Error&) {
      warn(runner_has_ended);
      runner_ = nullptr;
      for (const std::uint32_t ticket : pending_) news.spawns.push_back({ticket, runner_has_ended});
    }
    for (const News::Spawn& spawn : news.spawns) pending_.erase(spawn.ticket);
    return news;
  }

  std::unique_ptr<Bootstrap> launcher_;
  // Other threads read info() and descriptor(), so these change only while `runner_` hides them.
  JobInfo plain_;
  JobInfo served_;
  Fd either_;
  std::atomic<OwnRunner*> runner_ = nullptr;
  const Bootstrap* watched_ = nullptr;
  std::set<std::uint32_t> pending_;  ///< Tickets.
};

}  // namespace

std::unique_ptr<Bootstrap> with_own_runner(std::unique_ptr<Bootstrap> launcher) {
  return std::make_unique<WithOwnRunner>(std::move(launcher));
}

}  // namespace tagwire
