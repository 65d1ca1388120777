#include "tools/run/client.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <csignal>

namespace tagwire::run {

Client::Client() {
  if (recv(STDIN_FILENO, &facts_, sizeof facts_, MSG_DONTWAIT) != sizeof facts_ ||
      facts_.pid != getppid()) {
    throw Error(Errc::bad_setting, "this option is for the library, when a program spawns");
  }
  syscall(SYS_close_range, 3, ~0U, 0);  // On an old kernel they stay open, which does little harm.
  connection_.reset(checked(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), "copy a socket"));
  const Fd nothing{checked(open("/dev/null", O_RDONLY), "open /dev/null")};
  dup2(nothing.get(), STDIN_FILENO);
}

Options Client::options(Texts variables) const {
  Options options;
  options.client = facts_;
  options.allocation = Allocation::from_environment(true);
  options.hosts = {{"", 1}};
  options.universe_size = facts_.universe_size;
  options.first_job.programs.emplace_back().variables = std::move(variables);
  options.first_job.add_rank("", 0);
  return options;
}

// Its pid stays its own for as long as it is our parent.
void Client::terminate() const {
  pollfd hang_up{connection_.get(), POLLRDHUP, 0};
  for (const int signal : {SIGTERM, SIGKILL}) {
    const int patience = signal == SIGTERM ? 0 : static_cast<int>(time_to_die.count());
    if (poll(&hang_up, 1, patience) != 0 || getppid() != facts_.pid) return;
    kill(facts_.pid, signal);
  }
}

}  // namespace tagwire::run
