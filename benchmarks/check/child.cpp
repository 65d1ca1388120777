#include "child.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <thread>

namespace bench::check {
namespace {

using namespace std::chrono_literals;

constexpr off_t kept_output = 8192;

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

Variables own_environment() {
  Variables all;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (char* sign = std::strchr(*entry, '=')) all.emplace(std::string(*entry, sign), sign + 1);
  }
  return all;
}

Child::Child(std::vector<std::string> command, const Variables& changes, int channel,
             Clock::time_point deadline)
    : deadline_(deadline), output_(memfd_create("output", MFD_CLOEXEC)) {
  std::array<int, 2> ends{};
  if (!output_ || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    start_failure_ = fmt::format("got no descriptors: {}", std::strerror(errno));
    return;
  }
  channel_.reset(ends[0]);
  const tagwire::Fd its_end{ends[1]};
  Variables variables = changes;
  variables.merge(own_environment());
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables)
    environment.push_back(fmt::format("{}={}", name, value));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, its_end.get(), channel);
  const int error = posix_spawnp(&pid_, command[0].c_str(), &actions, nullptr,
                                 pointers_to(command).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return;
  pid_ = 0;
  start_failure_ = fmt::format("could not start: {}", std::strerror(error));
}

void Child::write_line(const std::string& line) const {
  const std::string text = line + '\n';
  send(channel_.get(), text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

std::optional<std::string> Child::read_line() {
  std::size_t end = 0;
  while ((end = unread_.find('\n')) == std::string::npos) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline_ - Clock::now());
    if (!channel_ || left <= 0ms) return std::nullopt;
    pollfd readable{channel_.get(), POLLIN, 0};
    if (poll(&readable, 1, static_cast<int>(left.count())) <= 0) continue;
    std::array<char, 4096> buffer{};
    const ssize_t length = read(channel_.get(), buffer.data(), buffer.size());
    if (length <= 0) return std::nullopt;
    unread_.append(buffer.data(), static_cast<std::size_t>(length));
  }
  std::string line = unread_.substr(0, end);
  unread_.erase(0, end + 1);
  return line;
}

std::optional<int> Child::await_status(Clock::time_point end) {
  int status = 0;
  for (; waitpid(pid_, &status, WNOHANG) == 0; std::this_thread::sleep_for(2ms)) {
    if (Clock::now() > end) return std::nullopt;
  }
  pid_ = 0;
  return status;
}

// One that is stuck in a driver may never end.
void Child::stop() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  await_status(Clock::now() + 500ms);
  pid_ = 0;
}

std::string Child::finish() {
  if (pid_ == 0) return start_failure_;
  const std::optional<int> status = await_status(deadline_);
  stop();
  if (!status) return "ran out of time, and was killed";
  if (WIFSIGNALED(*status))
    return fmt::format("ended by signal {} ({})", WTERMSIG(*status), strsignal(WTERMSIG(*status)));
  return *status == 0 ? "" : fmt::format("exited with status {}", WEXITSTATUS(*status));
}

std::string Child::output() const {
  const off_t start = std::max<off_t>(lseek(output_.get(), 0, SEEK_END) - kept_output, 0);
  std::string text(kept_output, '\0');
  text.resize(static_cast<std::size_t>(
      std::max<ssize_t>(pread(output_.get(), text.data(), text.size(), start), 0)));
  return text;
}

}  // namespace bench::check
