// No receive has a wildcard, so which messages pair up does not depend on time. Each rank therefore
// runs ahead on a clock of its own, and only the uses of links are put in order.
#include "tests/mpi/simulator/timing.hpp"

#include <fmt/core.h>

#include <queue>
#include <stdexcept>
#include <tuple>
#include <utility>

namespace tagwire::scale {
namespace {

constexpr int no_message = -1;

bool is_eager(std::int64_t bytes) { return bytes <= model::eager_limit; }

/// The time that a step keeps its rank busy.
Time work_of(int kind, std::int64_t bytes) {
  if (kind == Trace::waits) return 0;
  if (kind == Trace::copies) return bytes * model::copy_byte;
  if (kind == Trace::reduces) return bytes * model::reduce_byte;
  return model::overhead + (is_eager(bytes) ? bytes * model::copy_byte : 0);
}

/// What the first node's ranks and link have to do, even if they never wait. It spares tracing all
/// the other ranks of an algorithm that cannot win.
Time least_time(const Machine& machine, const Algorithm& algorithm) {
  Time least = 0;
  std::array<Time, 2> on_link{};
  for (int rank = 0; rank < std::min(machine.per_node, machine.ranks); ++rank) {
    Trace trace;
    algorithm(rank, trace);
    Time work = 0;
    for (const Trace::Step step : trace.steps) {
      work += work_of(step.kind, step.bytes);
      if (step.kind <= Trace::receives && machine.node_of(step.peer) != 0)
        on_link[step.kind] += Links::on_link(step.bytes);
    }
    least = std::max({least, work, on_link[0], on_link[1]});
  }
  return least;
}

class Simulation {
 public:
  Simulation(const Machine& machine, const Algorithm& algorithm)
      : machine_(machine),
        links_(machine.nodes(), machine.ranks),
        ranks_(machine.ranks),
        unpaired_(static_cast<std::size_t>(machine.ranks) << chain_bits) {
    Trace trace;
    for (int rank = machine.ranks - 1; rank >= 0; --rank) {
      trace.steps.clear();
      algorithm(rank, trace);
      ranks_[rank].steps = trace.steps;
      runnable_.push_back(rank);
    }
  }

  Time run(Time limit) {
    for (Time end = 0;;) {
      while (!runnable_.empty()) {
        const int rank = runnable_.back();
        runnable_.pop_back();
        advance(rank);
        end = std::max(end, ranks_[rank].clock);
        if (end >= limit) return never;
      }
      if (events_.empty()) return check_finished(), end;
      const Event event = events_.top();
      events_.pop();
      carry(event.message, event.time);
    }
  }

 private:
  static constexpr int chain_bits = 6;

  struct Message {
    int from;
    int to;
    std::int64_t bytes;
    Time posted;  ///< When the first of its send and its receive was known at the receiver.
    Time arrived = never;
    int next = no_message;  ///< In its Chain.
    bool sent_first;
    bool has_left = false;
    std::uint8_t users;
  };

  /// The unpaired sends and receives of some of a receiver's peers, oldest first.
  struct Chain {
    int first = no_message;
    int last = no_message;
  };

  struct Transfer {
    int message;  ///< None for an eager send, which has ended.
    bool receives;
  };

  struct Runner {
    std::vector<Trace::Step> steps;
    std::size_t next = 0;
    Time clock = 0;
    std::vector<Transfer> open;
    std::size_t ended = 0;  ///< So many of `open` are known to have a time of arrival.
    int awaited = no_message;
  };

  struct Event {
    bool operator<(const Event& other) const {
      return std::tie(other.time, other.order) < std::tie(time, order);
    }

    Time time;
    std::uint32_t order;
    int message;
  };

  void advance(int rank) {
    Runner& runner = ranks_[rank];
    for (; runner.next < runner.steps.size(); ++runner.next) {
      const Trace::Step step = runner.steps[runner.next];
      // A receive is paid for when it is collected.
      if (step.kind != Trace::receives) runner.clock += work_of(step.kind, step.bytes);
      if (step.kind == Trace::sends) send(rank, step.peer, step.bytes);
      if (step.kind == Trace::receives) receive(step.peer, rank, step.bytes);
      if (step.kind == Trace::waits && !collect(runner, step.peer)) return;
    }
  }

  void send(int from, int to, std::int64_t bytes) {
    const Time now = ranks_[from].clock;
    const int id = post(from, to, bytes, true, now + latency(from, to));
    ranks_[from].open.push_back({is_eager(bytes) ? no_message : id, false});
    if (!is_eager(bytes)) return;
    if (is_near(from, to)) return arrive(id, now + model::node_latency);
    events_.push({now, order_++, id});
  }

  void receive(int from, int to, std::int64_t bytes) {
    ranks_[to].open.push_back({post(from, to, bytes, false, ranks_[to].clock), true});
  }

  /// Pairs a send or a receive with the other, or leaves it for that.
  int post(int from, int to, std::int64_t bytes, bool sends, Time known) {
    if (std::max(from, to) >= machine_.ranks)
      throw std::logic_error{fmt::format("there is no way from rank {} to {}", from, to)};
    const std::uint32_t hash = static_cast<std::uint32_t>(from) * 0x9e3779b1U >> (32 - chain_bits);
    Chain& chain = unpaired_[static_cast<std::size_t>(to) << chain_bits | hash];
    int before = no_message;
    int id = chain.first;
    while (id != no_message && messages_[id].from != from) {
      before = std::exchange(id, messages_[id].next);
    }
    if (id == no_message || messages_[id].sent_first == sends) {
      id = make({.from = from,
                 .to = to,
                 .bytes = bytes,
                 .posted = known,
                 .sent_first = sends,
                 .users = static_cast<std::uint8_t>(is_eager(bytes) ? 1 : 2)});
      (chain.first == no_message ? chain.first : messages_[chain.last].next) = id;
      return chain.last = id;
    }
    const Message& message = messages_[id];
    (before == no_message ? chain.first : messages_[before].next) = message.next;
    if (chain.last == id) chain.last = before;
    if (message.bytes != bytes) {
      throw std::logic_error{fmt::format("ranks {} and {} take a message to have {} and {} bytes",
                                         from, to, message.bytes, bytes)};
    }
    if (!is_eager(bytes))
      events_.push({std::max(message.posted, known) + latency(from, to), order_++, id});
    return id;
  }

  int make(const Message& message) {
    if (unused_.empty())
      return messages_.push_back(message), static_cast<int>(messages_.size() - 1);
    const int id = unused_.back();
    unused_.pop_back();
    messages_[id] = message;
    return id;
  }

  void carry(int id, Time now) {
    Message& message = messages_[id];
    if (is_near(message.from, message.to)) {
      arrive(id, links_.within_node(message.to, now, message.bytes));
    } else if (std::exchange(message.has_left, true)) {
      arrive(id, links_.enter(machine_.node_of(message.to), now, message.bytes));
    } else {
      events_.push(
          {links_.leave(machine_.node_of(message.from), now, message.bytes), order_++, id});
    }
  }

  void arrive(int id, Time time) {
    messages_[id].arrived = time;
    for (const int rank : {messages_[id].from, messages_[id].to}) {
      if (ranks_[rank].awaited != id) continue;
      ranks_[rank].awaited = no_message;
      runnable_.push_back(rank);
    }
  }

  /// Takes the transfers of a fence as they end. False if one has no time yet.
  bool collect(Runner& runner, std::size_t keep) {
    const std::size_t count = runner.open.size() - std::min(keep, runner.open.size());
    for (; runner.ended < count; ++runner.ended) {
      const int id = runner.open[runner.ended].message;
      if (id != no_message && messages_[id].arrived == never) return runner.awaited = id, false;
    }
    endings_.clear();
    for (std::size_t i = 0; i < count; ++i) {
      const auto [id, receives] = runner.open[i];
      if (id == no_message) continue;
      Message& message = messages_[id];
      endings_.emplace_back(message.arrived,
                            receives ? work_of(Trace::receives, message.bytes) : 0);
      if (--message.users == 0) unused_.push_back(id);
    }
    std::ranges::sort(endings_);
    for (const auto& [time, work] : endings_) runner.clock = std::max(runner.clock, time) + work;
    runner.open.erase(runner.open.begin(), runner.open.begin() + std::exchange(runner.ended, 0));
    return true;
  }

  void check_finished() const {
    for (int rank = 0; rank < machine_.ranks; ++rank) {
      if (!ranks_[rank].open.empty())
        throw std::logic_error{fmt::format("rank {} has a transfer that never ends", rank)};
    }
    if (unused_.size() != messages_.size()) throw std::logic_error{"a message is never received"};
  }

  [[nodiscard]] bool is_near(int from, int to) const {
    return machine_.node_of(from) == machine_.node_of(to);
  }
  [[nodiscard]] Time latency(int from, int to) const {
    return is_near(from, to) ? model::node_latency : model::network_latency;
  }

  Machine machine_;
  Links links_;
  std::vector<Runner> ranks_;
  std::vector<int> runnable_;
  std::vector<Message> messages_;
  std::vector<int> unused_;
  std::vector<Chain> unpaired_;
  std::priority_queue<Event> events_;
  std::uint32_t order_ = 0;
  std::vector<std::pair<Time, Time>> endings_;
};

}  // namespace

Time simulate(const Machine& machine, const Algorithm& algorithm, Time limit) {
  if (limit != never && least_time(machine, algorithm) >= limit) return never;
  return Simulation{machine, algorithm}.run(limit);
}

Load::Load(const Trace& trace) {
  std::array<std::int64_t, 2> messages_by_kind{};
  std::array<std::int64_t, 2> bytes_by_kind{};
  std::uint64_t open = 0;
  for (const Trace::Step step : trace.steps) {
    if (step.kind <= Trace::receives) {
      ++open;
      ++messages_by_kind[step.kind];
      bytes_by_kind[step.kind] += step.bytes;
    } else if (step.kind == Trace::waits && open > step.peer) {
      ++rounds;
      open = step.peer;
    }
  }
  messages = std::ranges::max(messages_by_kind);
  bytes = std::ranges::max(bytes_by_kind);
}

void Load::raise_to(const Load& other) {
  messages = std::max(messages, other.messages);
  bytes = std::max(bytes, other.bytes);
  rounds = std::max(rounds, other.rounds);
}

}  // namespace tagwire::scale
