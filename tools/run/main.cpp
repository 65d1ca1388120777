// tagwire-run: a front end and an agent, each of which cleans up if the other is killed.
#include <fcntl.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>

#include "lib/base/local_socket.hpp"
#include "tools/run/agent.hpp"
#include "tools/run/front_end.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/signals.hpp"

namespace tagwire::run {
namespace {

/// Otherwise a descriptor of ours could take the place of a closed standard stream.
void occupy_standard_streams() {
  for (int fd = 0; fd < 3; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) checked(open("/dev/null", O_RDWR), "open /dev/null");
  }
}

int run_job(const Options& options) {
  occupy_standard_streams();
  block_signals();
  adopt_orphans();
  auto [to_agent, to_front] = stream_pair();
  const pid_t agent = checked(fork(), "start the node's agent");
  if (agent == 0) {
    to_agent.reset();
    _exit(run_agent(std::move(to_front)));
  }
  to_front.reset();

  const Outcome outcome = run_front_end(options, std::move(to_agent));
  waitpid(agent, nullptr, 0);
  // A shell stops its script on Ctrl-C only if the command died of it.
  if (outcome.interrupt == SIGINT && outcome.status == 128 + SIGINT) {
    release_signals();
    raise(SIGINT);
  }
  return outcome.status;
}

}  // namespace
}  // namespace tagwire::run

int main(int argc, char** argv) {
  using namespace tagwire::run;
  try {
    const auto parsed = parse_options({argv + 1, argv + argc});
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    return run_job(std::get<Options>(parsed));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tagwire-run: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
