// Passes a greeting round a ring of ranks, with the native C++ API.
//
//   c++ -std=c++20 ring.cpp $(pkg-config --cflags --libs tagwire) -o ring
//   tagwire-run -n 4 ./ring
#include <cstdio>
#include <string>
#include <tagwire/tagwire.hpp>

int main() {
  using namespace tagwire;
  Job job = Job::join();
  Queue& queue = job.queue();
  const Tag tag{1};

  const std::string greeting = "hello from " + std::to_string(job.rank());
  Request sending =
      queue.isend((job.rank() + 1) % job.size(), tag, {greeting.data(), greeting.size()});
  char text[32] = "";
  const Status received = queue.recv(any_source, tag, {text, sizeof text - 1});
  if (!received.ok() || !queue.wait(sending).ok()) return 1;
  std::printf("rank %d got \"%s\"\n", job.rank(), text);
}
