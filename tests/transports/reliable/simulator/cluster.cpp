#include "tests/transports/reliable/simulator/cluster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace tagwire::simulator {
namespace {

constexpr std::uint64_t job_key = 0x7461677769726521;
constexpr Duration wake_up_time = 1us;
constexpr Duration async_progress_delay = 100us;

/// Lets a transport outlive the engine's hold on it, to linger on the virtual clock.
class Borrowed final : public Transport {
 public:
  explicit Borrowed(Transport& real) : real_(real) {}

  [[nodiscard]] std::string_view name() const override { return real_.name(); }
  [[nodiscard]] std::vector<std::byte> address() const override { return real_.address(); }
  Link& connect(const Identity& peer, Bytes at) override { return real_.connect(peer, at); }
  bool poll() override { return real_.poll(); }
  bool service() override { return real_.service(); }
  [[nodiscard]] bool drained() const override { return real_.drained(); }

 private:
  Transport& real_;
};

std::uint64_t contents_of(Rank from, Rank to, std::uint32_t index) {
  return std::uint64_t(from) << 48 | std::uint64_t(to) << 32 | index;
}

std::vector<std::byte> make_message(std::uint64_t contents, std::size_t size) {
  std::vector<std::byte> bytes(size);
  std::uint64_t word = contents;
  for (std::size_t at = 0; at < size; at += sizeof word) {
    word = (word ^ word >> 29) * 0x9e3779b97f4a7c15 + 1;
    if (size - at >= sizeof word) {
      std::memcpy(&bytes[at], &word, sizeof word);
    } else {
      std::memcpy(&bytes[at], &word, size - at);
    }
  }
  return bytes;
}

}  // namespace

Node::Node(Network& network, Engine::Config config, const Device& device)
    : engine(std::move(config)),
      network_(network),
      sends_(engine.size()),
      receives_(engine.size()) {
  for (int spares = device.has_spare ? 1 : 0; spares >= 0; --spares) {
    TransportContext context = engine.transport_context();
    context.has_fallback = spares > 0;
    transports_.push_back(std::make_unique<ReliableTransport>(
        context, network.plug(device, [this] { wake_within(wake_up_time); }),
        [&network] { return network.now(); }, network.between(0, UINT32_MAX)));
    QueueAddress::Route route{};
    if (transports_.size() > 1) route.transport = "spare";
    engine.router().add(std::make_unique<Borrowed>(*transports_.back()), route);
  }
  wake_within(0ns);
}

Node::~Node() {
  if (life_ < Life::lingering) engine.shut_down();
  if (alarm_) network_.cancel(*alarm_);
}

void Node::send(Rank to, std::size_t size, bool synchronous) {
  const std::uint64_t contents = contents_of(engine.rank(), to, sends_[to]++);
  std::vector<std::byte> buffer = make_message(contents, size);
  if (synchronous || !engine.inject(to, Tag{contents}, buffer)) {
    auto& operation = engine.send(to, Tag{contents}, SendBuffer{Bytes{buffer}}, synchronous);
    requests_.push_back({&operation, std::move(buffer), contents});
  }
  after_call();
}

void Node::receive(Rank from, std::size_t size) {
  std::vector<std::byte> buffer(size);
  auto& operation = engine.receive({from, any_tag()}, RecvBuffer{MutableBytes{buffer}});
  requests_.push_back(
      {&operation, std::move(buffer), contents_of(from, engine.rank(), receives_[from]++)});
  after_call();
}

void Node::set_mode(Mode mode) {
  mode_ = mode;
  after_call();
}

void Node::close_when_done() {
  life_ = Life::finishing;
  set_mode(Mode::waiting);
}

void Node::after_call() { wake_within(mode_ == Mode::waiting ? 0ns : async_progress_delay); }

void Node::wake_within(Duration delay) {
  if (delay == Duration::max() || (alarm_ && (*alarm_)->first <= network_.now() + delay)) return;
  if (alarm_) network_.cancel(*alarm_);
  alarm_ = network_.after(delay, [this] {
    alarm_.reset();
    wake_within(std::max(run(), wake_up_time));
  });
}

Duration Node::shortest(Duration (ReliableTransport::*call)()) {
  Duration least = Duration::max();
  for (const auto& transport : transports_) least = std::min(least, (*transport.*call)());
  return least;
}

Duration Node::run() {
  if (mode_ == Mode::frozen || gone()) return Duration::max();
  if (mode_ == Mode::waiting && life_ != Life::lingering) return wait();
  const Duration nap = shortest(&ReliableTransport::async_poll);
  if (life_ == Life::lingering && std::ranges::all_of(transports_, &ReliableTransport::drained)) {
    life_ = Life::gone;
    transports_.clear();
  }
  return nap;
}

// The steps of Waiter, without the spinning.
Duration Node::wait() {
  engine.service();
  Duration nap{};
  do {
    nap = shortest(&ReliableTransport::arm);
  } while (engine.progress());
  collect();
  if (life_ == Life::finishing && requests_.empty()) {
    if (const auto extra = engine.probe({any_source, any_tag()}); extra && extra->ok()) {
      throw std::logic_error("a message has arrived twice");
    }
    engine.begin_closing();
    life_ = Life::closing;
  }
  if (life_ == Life::closing && engine.wound_down()) {
    engine.shut_down();
    life_ = Life::lingering;
    return 0ns;
  }
  return std::min(nap, shortest(&ReliableTransport::begin_sleep));
}

// A buffer is overwritten and freed as soon as its request completes.
void Node::collect() {
  requests_.remove_if([&](Request& request) {
    protocol::Operation& operation = *request.operation;
    if (!operation.done) return false;
    const Status& status = operation.status;
    if (!status.ok()) {
      errors.push_back(engine.explain(status));
    } else if (!operation.is_send) {
      ++received;
      if (status.tag != Tag{request.contents}) throw std::logic_error("a message is out of order");
      if (request.buffer != make_message(request.contents, status.length)) {
        throw std::logic_error("a message is damaged");
      }
    }
    if (!request.buffer.empty()) explicit_bzero(request.buffer.data(), request.buffer.size());
    engine.operations().release(operation);
    return true;
  });
}

Settings Cluster::patient_settings() {
  Settings settings = Settings::from();
  settings.connect_timeout = settings.peer_timeout = 1000h;
  return settings;
}

Cluster::Cluster(Rank size, const Settings& settings, std::uint64_t seed,
                 const std::function<Device(Network&)>& device_of)
    : network(seed) {
  const auto look_up = [this](Rank rank) { return directory.at(rank); };
  for (Rank rank = 0; rank < size; ++rank) {
    nodes.push_back(std::make_unique<Node>(network,
                                           Engine::Config{{job_key, rank}, size, settings, look_up},
                                           device_of ? device_of(network) : Device{}));
    directory.push_back(nodes.back()->engine.router().address().serialize());
  }
}

void Cluster::transfer(Rank from, Rank to, std::size_t size) {
  (*this)[from].send(to, size);
  (*this)[to].receive(from, size);
}

bool Cluster::run_until(const std::function<bool()>& done, Duration limit) {
  const Instant end = network.now() + limit;
  while (!done()) {
    if (!network.step(end)) return false;
  }
  return true;
}

void Cluster::run_for(Duration time) {
  for (const Instant end = network.now() + time; network.step(end);) {
  }
}

std::string Cluster::finish(Duration limit) {
  // One rank is watched at a time, so that a step costs the same in a cluster of any size.
  const Instant end = network.now() + limit;
  const auto is_idle = [](const auto& node) { return node->idle(); };
  while (!std::all_of(nodes.begin(), nodes.end(), is_idle)) {
    for (const auto& node : nodes) {
      if (run_until([&] { return node->idle(); }, end - network.now())) continue;
      return fmt::format("rank {} hangs with {} requests", node->engine.rank(), node->pending());
    }
  }
  for (const auto& node : nodes) {
    if (!node->errors.empty()) return node->errors.front();
  }
  return {};
}

std::uint64_t Cluster::total(Count which) const {
  std::uint64_t sum = 0;
  for (const auto& node : nodes) sum += node->count(which);
  return sum;
}

}  // namespace tagwire::simulator
