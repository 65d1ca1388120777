// A rank that takes its steps from the command line and uses nothing but Bootstrap.
//
// A step is NAME or NAME=VALUE. With "R:" in front, only rank R takes it.
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

#include "lib/bootstrap/bootstrap.hpp"
#include "lib/bootstrap/control.hpp"

namespace {

using namespace tagwire;
using Value = const std::string&;

std::unique_ptr<Bootstrap> launcher;
std::size_t padding = 100;  ///< Of a value, for each rank before its own.
std::size_t least_size = 0;
control::SpawnRequest request;
std::uint32_t unanswered = 0;  ///< Spawns.
News heard;

void listen_once() {
  pollfd ready{launcher->descriptor(), POLLIN, 0};
  poll(&ready, 1, -1);
  const News news = launcher->hear();
  if (news.crowded) heard.crowded = news.crowded;
  for (const auto& death : news.died_elsewhere) heard.died_elsewhere.push_back(death);
  for (const auto& spawn : news.spawns) {
    --unanswered;
    if (!spawn.failure.empty()) fmt::print("failed: {}\n", spawn.failure);
  }
}

void listen(const std::function<bool()>& enough) {
  while (!enough()) listen_once();
}

void ask_to_spawn() { launcher->spawn(++unanswered, request); }

void await_spawns() {
  listen([] { return unanswered == 0; });
}

void spawn(Value times) {
  for (int left = times == "spawn" ? 1 : std::stoi(times); left > 0; --left) {
    ask_to_spawn();
    await_spawns();
  }
}

void await_death() {
  listen([] { return !heard.died_elsewhere.empty(); });
  const auto [key, rank] = heard.died_elsewhere.back();
  fmt::print("died: {} {}\n", key, rank);
}

void await_barrier() {
  while (!launcher->barrier_passed()) listen_once();
}

std::string value_of(Rank rank) {
  return std::to_string(rank) + std::string(least_size + rank * padding, '\0');
}

void join() {
  launcher = open_bootstrap();
  launcher->publish("value", control::text_bytes(value_of(launcher->info().rank)));
  launcher->enter_barrier(0);
  await_barrier();
}

void check_value(Rank rank) {
  if (control::as_text(launcher->lookup(rank, "value")) == value_of(rank)) return;
  throw std::runtime_error(fmt::format("rank {} has the wrong value", rank));
}

void check_all_values() {
  for (Rank rank = 0; rank < launcher->info().size; ++rank) check_value(rank);
}

void publish(Value size) {
  padding = std::stoul(size);
  launcher->publish("value", control::text_bytes(value_of(launcher->info().rank)));
}

void forbid_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = 3;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void print_info() {
  const JobInfo& info = launcher->info();
  fmt::print(
      R"({{"rank": {}, "size": {}, "local_rank": {}, "local_size": {}, "key": {}, "crowded": {}, )"
      R"("launcher": {}, "parent": {}, "universe": {}, "job": {}, "program": {}, )"
      R"("value": "{}"}})"
      "\n",
      info.rank, info.size, info.local_rank, info.local_size, info.key, info.crowded, info.launcher,
      getppid(), info.universe, info.job_number, info.program, control::as_text(info.parent_value));
}

void hang() {
  for (;;) pause();
}

const std::map<std::string, std::function<void(Value)>> steps{
    {"join", [](Value) { join(); }},
    {"info", [](Value) { print_info(); }},
    {"lookup", [](Value rank) { check_value(std::stoi(rank)); }},
    {"next", [](Value) { check_value((launcher->info().rank + 1) % launcher->info().size); }},
    {"all", [](Value) { check_all_values(); }},
    {"publish", publish},
    {"size", [](Value size) { least_size = std::stoul(size), padding = 0; }},
    {"no-descriptors", [](Value) { forbid_descriptors(); }},
    {"signal-agent", [](Value signal) { kill(launcher->info().launcher, std::stoi(signal)); }},
    {"enter", [](Value) { launcher->enter_barrier(0); }},
    {"await", [](Value) { await_barrier(); }},
    {"finalize", [](Value) { launcher->finalize(); }},
    {"abort", [](Value code) { launcher->abort(std::stoi(code), "out of {} luck %s"); }},
    {"exit", [](Value status) { std::exit(std::stoi(status)); }},
    {"raise", [](Value signal) { std::raise(std::stoi(signal)); }},
    {"ignore", [](Value signal) { std::signal(std::stoi(signal), SIG_IGN); }},
    {"print", [](Value text) { std::fputs(text.c_str(), stdout); }},
    {"sleep", [](Value milliseconds) { usleep(std::stoi(milliseconds) * 1000); }},
    {"system", [](Value command) { fmt::print("status {}\n", std::system(command.c_str())); }},
    {"fork", [](Value) { fork() == 0 ? hang() : void(); }},
    {"read", [](Value) { std::getchar(); }},
    {"flush", [](Value) { std::fflush(stdout); }},
    // These build a request, part by part.
    {"part", [](Value count) { request.parts.emplace_back().count = std::stoi(count); }},
    {"arg", [](Value text) { request.parts.back().command.push_back(text); }},
    {"hosts", [](Value text) { request.parts.back().hosts = text; }},
    {"hostfile", [](Value text) { request.parts.back().hostfile = text; }},
    {"wdir", [](Value text) { request.parts.back().directory = text; }},
    {"path", [](Value text) { request.parts.back().path = text; }},
    {"env", [](Value text) { request.parts.back().variables.push_back(text); }},
    {"value", [](Value text) { append(request.parent_value, control::text_bytes(text)); }},
    {"clear", [](Value) { request = {}; }},
    {"spawn", spawn},
    {"ask", [](Value) { ask_to_spawn(); }},
    {"answers", [](Value) { await_spawns(); }},
    {"death", [](Value) { await_death(); }},
    {"crowded", [](Value state) { listen([&] { return heard.crowded == (state == "yes"); }); }},
    {"hang", [](Value) { hang(); }},
};

void take_step(std::string step) {
  const std::size_t colon = step.find_first_not_of("0123456789");
  if (colon > 0) {
    const char* rank = std::getenv("TAGWIRE_RANK");
    if (rank == nullptr || step.substr(0, colon) != rank) return;
    step.erase(0, colon + 1);
  }
  const std::size_t equals = step.find('=');
  steps.at(step.substr(0, equals))(step.substr(equals + 1));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    for (int i = 1; i < argc; ++i) take_step(argv[i]);
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 9;
  }
}
