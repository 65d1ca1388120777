// The rc transport: takes completions, and tells the Sink of them and of connections.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "transports/verbs/rc_connection_manager.hpp"

namespace tagwire::verbs::rc {
namespace {

using namespace std::chrono_literals;
using Stage = Connection::Stage;
using Lock = AsyncProgress::Lock;

/// Whether the path or the queue pair has failed, and not the request.
bool is_transient(ibv_wc_status status) {
  return status == IBV_WC_LOC_QP_OP_ERR || status == IBV_WC_WR_FLUSH_ERR ||
         status == IBV_WC_RESP_TIMEOUT_ERR || status == IBV_WC_FATAL_ERR ||
         status == IBV_WC_GENERAL_ERR;
}

class RcTransport final : public NetworkTransport<RcTransport> {
 public:
  explicit RcTransport(const TransportContext& context)
      : resources_(context),
        connection_manager_(resources_),
        probe_interval_(std::min<Duration>(context.settings.peer_timeout / 16, 1s)) {
    start_async_progress();
  }
  RcTransport(const RcTransport&) = delete;
  RcTransport& operator=(const RcTransport&) = delete;
  ~RcTransport() override;

  [[nodiscard]] std::string_view name() const override { return "rc"; }
  [[nodiscard]] std::vector<std::byte> address() const override {
    std::vector<std::byte> bytes;
    connection_manager_.cm_address().pack(bytes);
    return bytes;
  }
  /// That of a removed device would be ready for ever.
  [[nodiscard]] int descriptor() const override {
    return connection_manager_.device_has_failed() ? -1 : resources_.channel->fd;
  }

  Link& connect(const Identity& peer, Bytes address) override;
  [[nodiscard]] bool drained() const override;
  bool forget(const Identity& peer) override;

 private:
  friend NetworkTransport;

  static constexpr bool thread_moves_messages = false;
  bool poll_device();
  bool service_device();
  Duration arm_device();
  [[nodiscard]] Duration sleep_limit() const;
  Duration async_poll() override { return connection_manager_.async_poll(); }

  bool take_completions();
  bool take_burst();
  bool on_completion(const ibv_wc& completion);
  Connection* connection_of(const ibv_wc& completion);
  void adopt(Connection& connection);
  void on_failure(Connection& connection, ibv_wc_status status);
  void drain();
  void renew(Connection& connection);
  void report(Connection& connection);
  void probe_the_silent();

  Resources resources_;
  ConnectionManager connection_manager_;
  Sink& sink_ = resources_.context.sink;
  /// Those that have been open, by the number of their queue pair.
  std::unordered_map<std::uint32_t, Connection*> adopted_;
  std::unordered_set<Connection*> resuming_;  ///< Not adopted while they shake hands again.
  Connection* latest_ = nullptr;
  std::array<ibv_wc, QueuePair::longest_burst> completions_{};
  std::span<const ibv_wc> unhandled_;
  Duration probe_interval_;
  Instant next_probes_;
};

// A peer that missed the close would spend all its retries on its own goodbye.
RcTransport::~RcTransport() {
  stop_async_progress();
  connection_manager_.leave();
  linger_until([this] { return !connection_manager_.repeating(); });
}

Link& RcTransport::connect(const Identity& peer, Bytes address) {
  const Lock lock{resources_.async_progress};
  Connection& connection = connection_manager_.connect(peer, CmAddress::unpack(address));
  connection.announced = true;
  resources_.backoff.reset();
  return connection;
}

bool RcTransport::poll_device() {
  bool happened = take_completions();
  // The Sink may take any of them off the list.
  for (QueuePair* it = resources_.copying.front(); it != nullptr;) {
    QueuePair* const next = resources_.copying.after(*it);
    happened |= it->resume_copies();
    it = next != nullptr && resources_.copying.holds(*next) ? next : nullptr;
  }
  if (!connection_manager_.has_news()) return happened;
  const Lock lock{resources_.async_progress};
  while (Connection* connection = connection_manager_.take_news()) report(*connection);
  return true;
}

bool RcTransport::service_device() {
  {
    const Lock lock{resources_.async_progress};
    connection_manager_.serve();
    for (const AsyncError& async_error : resources_.device.take_async_errors())
      connection_manager_.on_async_error(async_error);
    if (!resources_.trouble.empty())
      connection_manager_.on_async_error({nullptr, resources_.trouble, AsyncError::Kind::device});
  }
  const bool happened = poll_device();
  probe_the_silent();
  return happened;
}

void RcTransport::probe_the_silent() {
  const Instant now = precise_now();
  if (now < next_probes_) return;
  next_probes_ = now + probe_interval_;
  for (const auto& [number, connection] : adopted_) {
    if (!std::exchange(connection->heard, false)) connection->probe();
  }
}

Duration RcTransport::arm_device() {
  connection_manager_.arm();
  return ibv_req_notify_cq(resources_.cq.get(), 0) == 0 ? Duration::max() : 1ms;
}

Duration RcTransport::sleep_limit() const {
  return std::min(connection_manager_.sleep_limit(),
                  adopted_.empty() ? Duration::max() : next_probes_ - precise_now());
}

// Only a later completion shows that an unsignalled send has arrived, so this asks for one.
bool RcTransport::drained() const {
  bool all = std::ranges::all_of(resuming_, &Connection::acknowledged);
  for (const auto& [number, connection] : adopted_) {
    if (connection->acknowledged()) continue;
    connection->probe();
    all = false;
  }
  return all;
}

bool RcTransport::forget(const Identity& peer) {
  const Lock lock{resources_.async_progress};
  const auto ended = connection_manager_.ended_with(peer);
  if (!ended) return false;
  if (!ended->empty()) drain();
  if (connection_manager_.ended_with(peer) != ended) return false;
  for (Connection* connection : *ended) {
    std::erase_if(adopted_, [&](const auto& it) { return it.second == connection; });
    resuming_.erase(connection);
    resources_.copying.remove(*connection);
  }
  latest_ = nullptr;
  connection_manager_.forget(peer);
  return true;
}

bool RcTransport::take_completions() {
  if (unhandled_.empty()) {
    const int count = resources_.cq.poll(completions_);
    if (count < 0) resources_.trouble = "cannot poll the completion queue";
    if (count <= 0) return false;
    unhandled_ = std::span{completions_}.first(static_cast<std::size_t>(count));
  }
  if (unhandled_.size() > 1 && take_burst()) return true;
  for (bool more = true; more && !unhandled_.empty();) {
    const ibv_wc& completion = unhandled_.front();
    unhandled_ = unhandled_.subspan(1);
    more = on_completion(completion);
  }
  return true;
}

// What is left waits for the next poll, since the caller may now have all that it wants.
bool RcTransport::take_burst() {
  if (latest_ == nullptr || !latest_->wanted) return false;
  const std::size_t taken = latest_->on_burst(unhandled_);
  unhandled_ = unhandled_.subspan(taken);
  latest_->heard |= taken > 0;
  return taken > 0;
}

Connection* RcTransport::connection_of(const ibv_wc& completion) {
  if (latest_ != nullptr && latest_->terms().number == completion.qp_num) return latest_;
  if (const auto found = adopted_.find(completion.qp_num); found != adopted_.end()) {
    return latest_ = found->second;
  }
  const Lock lock{resources_.async_progress};
  Connection* connection = connection_manager_.on_first_completion(
      completion.qp_num, completion.status == IBV_WC_SUCCESS);
  if (connection != nullptr) adopt(*connection);
  return connection;
}

bool RcTransport::on_completion(const ibv_wc& completion) {
  const bool is_receive = (completion.wr_id & Receive::mark) != 0;
  Connection* connection = connection_of(completion);
  if (connection != nullptr && connection->wanted) {
    if (completion.status != IBV_WC_SUCCESS) {
      on_failure(*connection, completion.status);
    } else if (is_receive) {
      connection->heard = true;
      return connection->on_receive(completion);
    } else {
      connection->breaks = 0;
      connection->on_completion(completion.wr_id);
    }
  }
  if (is_receive) resources_.receives.recycle(completion);
  return true;
}

void RcTransport::on_failure(Connection& connection, ibv_wc_status status) {
  if (status == IBV_WC_RETRY_EXC_ERR) return connection_manager_.interrupt(connection, silent);
  const std::string reason = fmt::format("is cut off: {}", ibv_wc_status_str(status));
  is_transient(status) ? connection_manager_.interrupt(connection, reason)
                       : connection.fail(reason);
}

void RcTransport::adopt(Connection& connection) {
  if (!connection.was_open || connection.shakes_hands()) return;
  resuming_.erase(&connection);
  if (connection.is(nullptr) || !adopted_.emplace(connection.terms().number, &connection).second)
    return;
  if (connection.stage == Stage::open && connection.generation == 0) {
    connection.start();
  } else if (connection.stage == Stage::open) {
    try {
      connection.replay(connection.peer_terms);
      resources_.context.counters.add(Count::link_recoveries);
    } catch (const Error& error) {
      connection.fail(fmt::format("is cut off: {}", error.what()));
    }
  }
  if (!std::exchange(connection.announced, true)) sink_.accept(connection.peer, connection);
}

// What a stopped queue pair has received is in the completion queue, behind at most a queueful.
void RcTransport::drain() {
  for (int left = resources_.cq.get()->cqe; left >= 0 && take_completions();) --left;
}

void RcTransport::renew(Connection& connection) {
  connection.suspend();
  drain();
  if (connection.stage != Stage::broken) return;
  adopted_.erase(connection.terms().number);
  latest_ = nullptr;
  resuming_.insert(&connection);
  connection_manager_.renew(connection);
}

void RcTransport::report(Connection& connection) {
  adopt(connection);
  if (connection.stage == Stage::broken) return renew(connection);
  if (!connection.has_ended()) return;
  // The remains have to count all that has arrived.
  if (connection.stage == Stage::stranded) {
    connection.suspend();
    drain();
  }
  connection.halt(connection.stage == Stage::stranded);
  drain();
  const bool declined = connection.stage == Stage::declined && !connection.was_open;
  if (declined) connection_manager_.discard(connection);
  if (!connection.announced || !std::exchange(connection.wanted, false)) return;
  if (!declined) return sink_.lost(connection, connection.reason);
  if (connection.gave_way) resources_.context.counters.add(Count::fallbacks);
  sink_.declined(connection, connection.reason);
}

}  // namespace
}  // namespace tagwire::verbs::rc

extern "C" [[gnu::visibility("default")]] tagwire::OpenTransport tagwire_open_rc;

tagwire::Transport* tagwire_open_rc(const tagwire::TransportContext& context) {
  return new tagwire::verbs::rc::RcTransport(context);
}
