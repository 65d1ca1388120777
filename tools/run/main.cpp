// tagwire-run: a front end and an agent, each of which cleans up if the other is killed.
#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tools/run/client.hpp"
#include "tools/run/front_end.hpp"
#include "tools/run/process_tree.hpp"
#include "tools/run/relay.hpp"
#include "tools/run/remote.hpp"
#include "tools/run/signals.hpp"

namespace tagwire::run {
namespace {

/// Otherwise a descriptor of ours could take the place of a closed standard stream.
void occupy_standard_streams() {
  for (int fd = 0; fd < 3; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) checked(open("/dev/null", O_RDWR), "open /dev/null");
  }
}

void prepare_process() {
  block_signals();
  adopt_orphans();
}

int run_job(const Options& options) {
  prepare_process();
  const bool here = std::ranges::count(options.hosts, "", &Host::name) > 0;
  const Outcome outcome = run_front_end(options, here ? start_agent() : Child{});
  // A shell stops its script on Ctrl-C only if the command died of it.
  if (outcome.interrupt == SIGINT && outcome.status == 128 + SIGINT) {
    release_signals();
    raise(SIGINT);
  }
  return outcome.status;
}

int serve_client(Texts variables) {
  const Client client;
  const Options options = client.options(std::move(variables));
  prepare_process();
  const Outcome outcome = run_front_end(options, start_agent(client.connection()));
  if (outcome.ended_ranks) client.terminate();
  return outcome.status;
}

}  // namespace
}  // namespace tagwire::run

int main(int argc, char** argv) {
  using namespace tagwire::run;
  try {
    occupy_standard_streams();
    if (argc == 2 && (argv[1] == agent_argument || argv[1] == listen_argument)) {
      prepare_process();
      // Threads that copy streams may stay blocked.
      _exit(argv[1] == agent_argument ? relay_for_login() : relay_for_step());
    }
    if (argc >= 2 && argv[1] == tagwire::control::serve_argument) {
      return serve_client({argv + 2, argv + argc});
    }
    const auto parsed = parse_options({argv + 1, argv + argc});
    if (const int* status = std::get_if<int>(&parsed)) return *status;
    return run_job(std::get<Options>(parsed));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tagwire-run: %s\n", error.what());
    return EXIT_FAILURE;
  }
}
