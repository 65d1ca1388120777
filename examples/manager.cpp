// A manager that hands a dead worker's task to another. Worker 1 dies in its first task.
//
//   tagwire-run -n 4 --keep-going manager
#include <csignal>
#include <cstdio>
#include <deque>
#include <map>
#include <numeric>
#include <tagwire/tagwire.hpp>

namespace {

using namespace tagwire;

constexpr Tag task_tag{1};
constexpr Tag result_tag{2};
constexpr Tag stop_tag{3};

void work(Queue& queue) {
  long number = 0;
  for (Status got;
       (got = queue.recv(0, any_tag(), {&number, sizeof number})).ok() && got.tag == task_tag;) {
    if (queue.rank() == 1) std::raise(SIGKILL);
    const long square = number * number;
    if (!queue.send(0, result_tag, {&square, sizeof square}).ok()) return;
  }
}

int manage(Queue& queue) {
  std::deque<long> tasks(100);
  std::iota(tasks.begin(), tasks.end(), 1);
  std::deque<Rank> idle(queue.size() - 1);
  std::iota(idle.begin(), idle.end(), 1);
  std::map<Rank, long> busy;
  long sum = 0;
  while (true) {
    for (; !tasks.empty() && !idle.empty(); idle.pop_front()) {
      if (!queue.send(idle.front(), task_tag, {&tasks.front(), sizeof(long)}).ok()) continue;
      busy[idle.front()] = tasks.front();
      tasks.pop_front();
    }
    if (busy.empty()) break;

    // A receive from any source hears of each death once, and names the dead rank.
    long square = 0;
    const Status got = queue.recv(any_source, result_tag, {&square, sizeof square});
    const auto task = busy.extract(got.source);
    if (got.ok()) {
      sum += square;
      idle.push_back(got.source);
    } else if (task) {
      std::printf("%s; task %ld goes to another worker\n", queue.explain(got).c_str(),
                  task.mapped());
      tasks.push_front(task.mapped());
    }
  }
  for (const Rank worker : idle) static_cast<void>(queue.send(worker, stop_tag, {}));
  if (!tasks.empty()) {
    std::puts("no worker is left");
    return 1;
  }
  std::printf("the sum of the squares is %ld\n", sum);
  return 0;
}

}  // namespace

int main() {
  Job job = Job::join();
  if (job.rank() == 0) return manage(job.queue());
  work(job.queue());
}
