#include "lib/bootstrap/runner_client.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "lib/base/number.hpp"
#include "lib/bootstrap/control.hpp"
#include "lib/bootstrap/descriptor_message.hpp"
#include "lib/bootstrap/value_table.hpp"

namespace tagwire {
namespace {

using control::Kind;

/// stdio holds back output to a pipe, and would lose it when another rank's failure ends this one.
void print_line_by_line() {
  struct stat target {};
  if (fstat(STDOUT_FILENO, &target) < 0 || !S_ISFIFO(target.st_mode)) return;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::fflush(stdout);
}

[[noreturn]] void throw_runner_gone() {
  throw Error(Errc::peer_failed, "the connection to tagwire-run is closed");
}

class RunnerClient final : public Bootstrap {
 public:
  RunnerClient(Fd connection, Rank rank)
      : connection_(std::move(connection)),
        news_event_(checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create an eventfd")),
        either_(checked(epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor")) {
    info_.rank = rank;
    for (const int fd : {connection_.get(), news_event_.get()}) {
      epoll_event event{EPOLLIN, {}};
      checked(epoll_ctl(either_.get(), EPOLL_CTL_ADD, fd, &event), "watch the control connection");
    }
  }

  /// Waits for the answer to the join request. False if this process is no rank of the job.
  bool await_welcome() {
    while (!answer_) {
      if (receive(0)) continue;
      throw Error(Errc::bad_setting,
                  fmt::format("tagwire-run did not answer: the job is over, or {} was changed",
                              control::launcher_variable));
    }
    const Answer answer = await_answer();
    if (answer.kind == Kind::stranger) return false;
    control::Frame frame{answer.kind, info_.rank, answer.payload};
    const auto welcome = frame.take<control::Welcome>();
    info_.size = welcome.size;
    info_.local_rank = welcome.local_rank;
    info_.local_size = welcome.local_size;
    if (const char* number = std::getenv(control::program_variable)) {
      info_.program = whole_number<int>(number).value_or(0);
    }
    info_.key = welcome.key;
    info_.crowded = welcome.crowded != 0;
    info_.keep_going = welcome.keep_going != 0;
    info_.patience = std::chrono::milliseconds{welcome.patience_ms};
    // The agent leads our session. If we cannot see it, its pid is of another namespace.
    info_.launcher = getsid(0) == 0 ? 0 : welcome.agent_pid;
    if (const auto lineage = take<control::Lineage>(frame.payload)) {
      info_.universe = lineage->universe;
      info_.job_number = lineage->job_number;
      info_.universe_size = lineage->universe_size;
      append(info_.parent_value, frame.payload);
      send(Kind::subscribe);
    }
    print_line_by_line();
    return true;
  }

  [[nodiscard]] const JobInfo& info() const override { return info_; }

  void publish(std::string_view name, Bytes value) override {
    send(Kind::publish, control::text_bytes(std::string(name) + '\0'), value);
  }

  std::vector<std::byte> lookup(Rank rank, std::string_view name) override {
    if (!table_.bytes().empty()) {
      const Bytes value = control::find_value(table_.bytes(), rank, name);
      return {value.begin(), value.end()};
    }
    // We were out of descriptors or address space when the table came.
    send(Kind::lookup, bytes_of(rank), control::text_bytes(name));
    return await_answer().payload;
  }

  void enter_barrier(std::uint64_t vote) override {
    in_barrier_ = true;
    send(Kind::enter_barrier, bytes_of(vote));
  }

  bool barrier_passed() override {
    if (in_barrier_ && !receive(MSG_DONTWAIT)) throw_runner_gone();
    return !in_barrier_;
  }

  std::vector<std::int32_t> take_node_ids() override {
    decoder_.shrink();
    return std::exchange(node_ids_, {});
  }

  [[nodiscard]] int descriptor() const override { return either_.get(); }

  News hear() override {
    if (!receive(MSG_DONTWAIT)) throw_runner_gone();
    eventfd_t count = 0;
    if (std::exchange(has_news_, false)) eventfd_read(news_event_.get(), &count);
    return std::exchange(news_, {});
  }

  void tell(const control::Report& report) override { send(Kind::report, report.serialize()); }

  void spawn(std::uint32_t ticket, control::SpawnRequest request) override {
    if (info_.universe == 0) {
      throw Error(Errc::bad_setting, "the tagwire-run that started this job is too old to spawn");
    }
    std::error_code removed;
    request.caller_directory = std::filesystem::current_path(removed);
    utsname system{};
    uname(&system);
    request.caller_host = system.nodename;
    send(Kind::spawn, bytes_of(ticket), request.serialize());
  }

  void finalize() override {
    send(Kind::finalize);
    await_answer();
  }

  // The runner learns of it from the next publish().
  void rejoin() override { info_.key = next_key(info_.key); }

  void abort(int code, std::string_view reason) noexcept override {
    constexpr std::size_t longest_reason = 4096;
    std::fflush(stdout);
    std::fflush(stderr);
    try {
      send(Kind::abort, bytes_of(code), control::text_bytes(reason.substr(0, longest_reason)));
    } catch (const std::exception&) {
      return;
    }
    // Reads nothing, because another thread may be waiting for an answer.
    pollfd hang_up{connection_.get(), POLLRDHUP, 0};
    uninterrupted([&] { return poll(&hang_up, 1, -1); });
  }

 private:
  struct Answer {
    Kind kind;
    std::vector<std::byte> payload;
  };

  void send(Kind kind, Bytes head = {}, Bytes tail = {}) {
    if (!connection_) throw_runner_gone();
    const std::string frame = control::encode(kind, info_.rank, head, tail);
    const std::lock_guard lock(sending_);
    for (std::string_view rest = frame; !rest.empty();) {
      const ssize_t sent = uninterrupted(
          [&] { return ::send(connection_.get(), rest.data(), rest.size(), MSG_NOSIGNAL); });
      if (sent < 0) throw_runner_gone();
      rest.remove_prefix(sent);
    }
  }

  /// Reads once. False if the connection is closed.
  bool receive(int flags) {
    std::array<char, 4096> chunk;
    control::DescriptorMessage message(chunk.data(), chunk.size());
    const ssize_t length = uninterrupted(
        [&] { return recvmsg(connection_.get(), &message.header, flags | MSG_CMSG_CLOEXEC); });
    if (length <= 0) return length < 0 && errno == EAGAIN;
    if (const Fd file = message.detach()) next_table_ = control::MappedTable{file.get()};
    decoder_.feed({chunk.data(), static_cast<std::size_t>(length)});
    while (auto frame = decoder_.next()) {
      if (frame->kind == Kind::barrier_passed) {
        in_barrier_ = false;
        table_ = std::exchange(next_table_, {});
        node_ids_.resize(frame->payload.size() / sizeof(std::int32_t));
        for (std::int32_t& id : node_ids_) id = frame->take<std::int32_t>();
        news_.barrier_passed = true;
      } else if (frame->kind == Kind::question) {
        news_.question = frame->take<std::uint32_t>();
      } else if (frame->kind == Kind::died) {
        news_.died.push_back(frame->take<Rank>());
      } else if (frame->kind == Kind::died_elsewhere) {
        news_.died_elsewhere.push_back({frame->take<std::uint64_t>(), frame->take<Rank>()});
      } else if (frame->kind == Kind::crowded) {
        news_.crowded = frame->take<std::uint32_t>() != 0;
      } else if (frame->kind == Kind::spawned) {
        news_.spawns.push_back(
            {frame->take<std::uint32_t>(), std::string{control::as_text(frame->payload)}});
      } else {
        answer_ = {frame->kind, {frame->payload.begin(), frame->payload.end()}};
        continue;
      }
      if (!std::exchange(has_news_, true)) eventfd_write(news_event_.get(), 1);
    }
    return true;
  }

  Answer await_answer() {
    while (!answer_) {
      if (!receive(0)) throw_runner_gone();
    }
    Answer answer = *std::exchange(answer_, std::nullopt);
    if (answer.kind != Kind::refused) return answer;
    throw Error(Errc::bad_argument, std::string(control::as_text(answer.payload)));
  }

  JobInfo info_;
  UninheritedFd connection_;  ///< Its end tells the runner of a wrapped rank's death.
  Fd news_event_;             ///< Keeps descriptor() readable when another call has read the news.
  News news_;
  bool has_news_ = false;
  Fd either_;
  std::mutex sending_;
  control::Decoder decoder_;
  std::optional<Answer> answer_;
  bool in_barrier_ = false;
  std::vector<std::int32_t> node_ids_;
  control::MappedTable table_;
  control::MappedTable next_table_;  ///< Holds from the end of the barrier.
};

}  // namespace

std::unique_ptr<Bootstrap> join_runner(const control::AgentAddress& address, Rank rank) {
  auto client = std::make_unique<RunnerClient>(control::connect_to_agent(address, rank), rank);
  if (!client->await_welcome()) return nullptr;
  return client;
}

std::unique_ptr<Bootstrap> join_own_runner(Fd connection) {
  auto client = std::make_unique<RunnerClient>(std::move(connection), 0);
  client->await_welcome();
  return client;
}

}  // namespace tagwire
