#include "harness.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <set>
#include <string_view>

namespace tagwire::test {
namespace {

Options options;
std::size_t divisor = 1;
std::string_view gpu_ranks;
std::optional<Job> job;

class ExitOnFailure : public testing::EmptyTestEventListener {
  void OnTestPartResult(const testing::TestPartResult& result) override {
    if (!result.failed()) return;
    std::fflush(nullptr);
    std::_Exit(1);
  }
};

bool take_flag(std::string_view flag) {
  constexpr std::string_view scale_down = "--scale-down=";
  if (flag.starts_with(scale_down)) {
    divisor = std::strtoul(flag.substr(scale_down.size()).data(), nullptr, 10);
    return divisor > 0;
  }
  if (flag == "--gpu=all" || flag == "--gpu=odd") {
    gpu_ranks = flag.substr(flag.find('=') + 1);
    return true;
  }
  options.thread_safe = true;
  return flag == "--thread-safe";
}

}  // namespace

Queue& queue() {
  if (!job) job = Job::join(options);
  return job->queue();
}

void leave_job() { job.reset(); }
Rank me() { return queue().rank(); }

bool crowded() {
  queue();
  return job->crowded();
}

Rank ranks() {
  queue();
  return job->size();
}

bool thread_safe() { return options.thread_safe; }
bool payloads_on_gpu() { return gpu_ranks == "all" || (gpu_ranks == "odd" && me() % 2 == 1); }
std::size_t scaled(std::size_t amount) { return std::max<std::size_t>(amount / divisor, 1); }

bool cross_memory_calls_work() {
  int ptrace_scope = 0;
  std::ifstream{"/proc/sys/kernel/yama/ptrace_scope"} >> ptrace_scope;
  char byte = 0;
  const iovec one{&byte, 1};
  return ptrace_scope < 2 && process_vm_readv(getpid(), &one, 1, &one, 1, 0) == 1;
}

std::vector<std::size_t> sizes_up_to(std::size_t limit) {
  std::set<std::size_t> sizes;
  for (std::size_t power = 1; power <= limit; power *= 2) {
    sizes.insert({power - 1, power, power + 1});
  }
  return {sizes.begin(), sizes.end()};
}

// Not a blocking send, which would wait for the receive once the budget is full.
void notify(Rank to) { (void)queue().isend(to, {Tag{}, control}, {}); }
void await(Rank from) { EXPECT_OK(queue().recv(from, {Tag{}, control}, {})); }

void barrier() {
  std::vector<Request> requests;
  for (Rank peer = 0; peer < ranks(); ++peer) {
    requests.push_back(queue().irecv(peer, {Tag{1}, control}, {}));
    requests.push_back(queue().isend(peer, {Tag{1}, control}, {}));
  }
  const Status status = queue().wait_all(requests);
  EXPECT_OK(status) << queue().explain(status);
}

std::uint64_t counter(std::string_view name, const Queue& of) {
  for (const Counter& each : of.counters()) {
    if (each.name == name) return each.value;
  }
  ADD_FAILURE() << "no counter is named " << name;
  return 0;
}

void JobTest::TearDown() {
  barrier();
  EXPECT_FALSE(queue().iprobe(any_source, any_tag())) << "a message was left behind";
  barrier();
}

}  // namespace tagwire::test

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  for (int i = 1; i < argc; ++i) {
    if (tagwire::test::take_flag(argv[i])) continue;
    std::fprintf(stderr, "bad flag %s: there are --thread-safe, --scale-down=N and --gpu=all|odd\n",
                 argv[i]);
    return 2;
  }
  testing::UnitTest::GetInstance()->listeners().Append(new tagwire::test::ExitOnFailure);
  const int result = RUN_ALL_TESTS();
  tagwire::test::leave_job();
  return result;
}
