#include "tools/run/process_tree.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

#include "lib/base/number.hpp"
#include "lib/bootstrap/ancestry.hpp"
#include "tools/run/event_loop.hpp"

namespace tagwire::run {
namespace {

using namespace std::chrono_literals;

bool has_child(idtype_t which, pid_t pid) {
  siginfo_t info{};
  return waitid(which, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/// Only children are signalled, because only their pids cannot be reused behind our back.
bool kill_children(const std::vector<pid_t>& spared_sessions) {
  bool found = false;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/proc", unreadable)) {
    const auto pid = whole_number<pid_t>(entry.path().filename().native());
    if (!pid || !has_child(P_PID, *pid) || std::ranges::count(spared_sessions, getsid(*pid)) > 0)
      continue;
    if (getpgid(*pid) == *pid) kill(-*pid, SIGKILL);
    found |= kill(*pid, SIGKILL) == 0;
    waitpid(*pid, nullptr, WNOHANG);
  }
  return found;
}

}  // namespace

void adopt_orphans() { checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper"); }

bool has_children() { return has_child(P_ALL, 0); }

void kill_descendants(const std::vector<pid_t>& spared_sessions) {
  const Time give_up = Clock::now() + 10s;
  while (has_children() && kill_children(spared_sessions) && Clock::now() < give_up) {
    std::this_thread::sleep_for(1ms);
  }
}

std::vector<pid_t> children_of(pid_t process) {
  std::vector<pid_t> children;
  std::error_code gone;
  for (std::filesystem::directory_iterator thread{fmt::format("/proc/{}/task", process), gone}, end;
       !gone && thread != end; thread.increment(gone)) {
    std::ifstream list(thread->path() / "children");
    for (pid_t child = 0; list >> child;) children.push_back(child);
  }
  return children;
}

bool descends_from(pid_t process, pid_t ancestor) {
  return std::ranges::count(ancestors_of(process), ancestor) > 0;
}

}  // namespace tagwire::run
