#include "tools/run/child.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "lib/base/local_socket.hpp"
#include "lib/base/parse.hpp"
#include "tools/run/channel.hpp"
#include "tools/run/remote.hpp"
#include "tools/run/signals.hpp"

namespace tagwire::run {

Child start_command(Texts words) {
  std::vector<char*> variables;
  for (char** it = environ; *it != nullptr; ++it) {
    if (!is_hidden_from_srun(*it)) variables.push_back(*it);
  }
  variables.push_back(nullptr);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  auto [ours, theirs] = stream_pair();
  auto [our_errors, their_errors] = stream_pair();
  const pid_t parent = getpid();
  const pid_t pid = checked(fork(), "start " + words.at(0));
  if (pid != 0) return {pid, std::move(ours), std::move(our_errors)};

  // Our other threads only copy streams, and hold no lock.
  setsid();  // The terminal's signals are for the front end to pass on.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(EXIT_FAILURE);
  dup2(theirs.get(), STDIN_FILENO);
  dup2(theirs.get(), STDOUT_FILENO);
  dup2(their_errors.get(), STDERR_FILENO);
  release_signals();
  execvpe(arguments.front(), arguments.data(), variables.data());
  fmt::print(stderr, "cannot run '{}': {}\n", words.front(), error_text(errno));
  _exit(EXIT_FAILURE);
}

bool await_exit(pid_t child, Time deadline) {
  while (waitpid(child, nullptr, deadline == never ? 0 : WNOHANG) == 0) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  return true;
}

LastWords::LastWords(EventLoop& loop, Fd errors)
    : watch_(loop, std::move(errors), EPOLLIN, [this] { read_more(); }) {}

void LastWords::read_more() {
  constexpr std::size_t most_kept = 1000;
  const auto bytes = read_some(watch_.fd(), stream_window);
  if (!bytes) return watch_.close();
  words_ += *bytes;
  words_.erase(0, words_.size() - std::min(words_.size(), most_kept));
}

std::string LastWords::collect() {
  for (pollfd more{watch_.fd(), POLLIN, 0}; watch_.is_open() && poll(&more, 1, 100) == 1;) {
    read_more();
  }
  std::string line{trimmed(words_)};
  std::erase(line, '\r');
  std::ranges::replace(line, '\n', ' ');
  return line;
}

}  // namespace tagwire::run
