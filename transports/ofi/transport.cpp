// The ofi transport: drives the provider, as the owner or asynchronously, and tells the Sink.
#include <algorithm>

#include "lib/base/standard_descriptors.hpp"
#include "lib/transport/device.hpp"
#include "transports/ofi/endpoints.hpp"
#include "transports/ofi/providers.hpp"

namespace tagwire::ofi {
namespace {

using namespace std::chrono_literals;
using Lock = AsyncProgress::Lock;

constexpr Duration retry_interval = 200us;
/// Room for more than this is given back once it is empty.
constexpr std::size_t kept_news = 1024;

/// Comes before the provider's own address, which means something only to its like.
struct Dialect {
  std::uint64_t node;  ///< Zero unless it reaches only this one.
  std::uint32_t provider;
  std::uint32_t format;
};

Dialect dialect_of(const fi_info& info) {
  const std::string kind =
      fmt::format("{} {} {}", info.fabric_attr->prov_name, static_cast<int>(info.ep_attr->type),
                  info.ep_attr->protocol);
  return {stays_on_node(info) ? node_id() : 0, network_id(kind), info.addr_format};
}

class OfiTransport final : public NetworkTransport<OfiTransport> {
 public:
  explicit OfiTransport(const TransportContext& context);
  OfiTransport(const OfiTransport&) = delete;
  OfiTransport& operator=(const OfiTransport&) = delete;
  ~OfiTransport() override { stop_async_progress(); }

  [[nodiscard]] std::string_view name() const override { return "ofi"; }
  [[nodiscard]] std::vector<std::byte> address() const override;
  [[nodiscard]] int descriptor() const override { return resources_.domain.descriptor(); }

  Link& connect(const Identity& peer, Bytes address) override;
  [[nodiscard]] bool drained() const override;
  bool forget(const Identity& peer) override {
    const Lock lock{resources_.async_progress};
    return resources_.forget(peer);
  }

 private:
  friend NetworkTransport;

  static constexpr bool thread_moves_messages = true;
  bool poll_device();
  bool service_device();
  /// A provider is armed by prepare_sleep(), since no poll may come between that and the sleep.
  static Duration arm_device() { return Duration::max(); }
  Duration sleep_limit() { return has_news() ? Duration::zero() : prepare_sleep(); }
  Duration async_poll() override;

  void do_chores();
  Duration prepare_sleep();
  [[nodiscard]] bool has_news() const { return resources_.news_told < resources_.news.size(); }
  bool tell_news();
  /// False hints that the Sink has had enough for now.
  bool tell(const News& news);

  mutable Resources resources_;
  std::unique_ptr<Endpoints> endpoints_;
  Sink& sink_ = resources_.context.sink;
  const Dialect dialect_ = dialect_of(resources_.domain.info());
  const Duration sweep_interval_;
  Instant next_sweep_;
};

/// The shm provider sizes a file. Meanwhile, going past `ulimit -f` fails instead of killing us.
class FileSizeSignalBlocked {
 public:
  FileSizeSignalBlocked() {
    sigemptyset(&signal_);
    sigaddset(&signal_, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signal_, &before_);
  }
  FileSizeSignalBlocked(const FileSizeSignalBlocked&) = delete;
  FileSizeSignalBlocked& operator=(const FileSizeSignalBlocked&) = delete;
  ~FileSizeSignalBlocked() {
    take_pending();
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

  /// Whether the signal had been raised.
  bool take_pending() {
    const timespec at_once{};
    return sigtimedwait(&signal_, nullptr, &at_once) == SIGXFSZ;
  }

 private:
  sigset_t signal_{};
  sigset_t before_{};
};

OfiTransport::OfiTransport(const TransportContext& context)
    : resources_(context),
      endpoints_(resources_.domain.connected() ? make_connected_endpoints(resources_)
                                               : make_datagram_endpoint(resources_)),
      sweep_interval_(std::clamp<Duration>(context.settings.peer_timeout / 16, 1ms, 250ms)) {
  resources_.endpoints = endpoints_.get();
  start_async_progress();
}

std::vector<std::byte> OfiTransport::address() const {
  std::vector<std::byte> bytes;
  append(bytes, bytes_of(dialect_));
  append(bytes, endpoints_->name());
  return bytes;
}

Link& OfiTransport::connect(const Identity& peer, Bytes address) {
  const auto theirs = take<Dialect>(address);
  if (!theirs || address.empty()) throw Error(Errc::unreachable, "its address is cut short");
  if (theirs->provider != dialect_.provider || theirs->format != dialect_.format) {
    throw Error(Errc::unreachable, "it has another provider, kind of endpoint or kind of address");
  }
  if (theirs->node != dialect_.node &&
      (theirs->node == 0 ? dialect_.node : theirs->node) != node_id()) {
    throw Error(Errc::unreachable, "it is on another node, and that device reaches only its own");
  }
  const Lock lock{resources_.async_progress};
  reserve_standard_descriptors();
  Connection& connection = resources_.connection_to(peer);
  if (connection.declined) throw Error(Errc::unreachable, connection.reason);
  connection.asked_for = true;
  if (connection.stage == Connection::Stage::unused) endpoints_->dial(connection, address);
  connection.announced = true;
  resources_.note_traffic();
  return connection;
}

bool OfiTransport::poll_device() {
  const bool happened = !has_news() && resources_.harvest();
  if (endpoints_->busy()) [[unlikely]]
    endpoints_->serve();
  return tell_news() || happened;
}

void OfiTransport::do_chores() {
  endpoints_->serve();
  resources_.domain.registrations().service();
  const Instant now = precise_now();
  if (now < next_sweep_) return;
  next_sweep_ = now + sweep_interval_;
  for (const auto& connection : resources_.connections()) connection->sweep(sweep_interval_);
  if (resources_.news.empty() && resources_.news.capacity() > kept_news)
    resources_.news.shrink_to_fit();
}

bool OfiTransport::service_device() {
  reserve_standard_descriptors();  // Any call of the provider may accept a connection.
  const bool happened = resources_.harvest();
  do_chores();
  return tell_news() || happened;
}

// Most providers move data only inside their calls, so even a peer's read of our memory needs this.
Duration OfiTransport::async_poll() {
  reserve_standard_descriptors();
  for (int rounds = 0; rounds < 64 && resources_.harvest(); ++rounds) resources_.free_receives();
  do_chores();
  resources_.free_receives();
  return prepare_sleep();
}

Duration OfiTransport::prepare_sleep() {
  Duration longest = resources_.domain.prepare_sleep();
  if (resources_.stalled() || endpoints_->busy()) longest = std::min(longest, retry_interval);
  return resources_.connections().empty() ? longest
                                          : std::min(longest, next_sweep_ - precise_now());
}

bool OfiTransport::drained() const {
  const Lock lock{resources_.async_progress};
  bool all = true;
  for (const auto& connection : resources_.connections()) all &= connection->confirm_delivery();
  if (!all) resources_.backoff.reset();
  return all;
}

bool OfiTransport::tell_news() {
  if (!has_news()) return false;
  for (bool more = true; more && has_news();) {
    // The Sink may disconnect, which adds to the news and so may move them.
    const News news = std::move(resources_.news[resources_.news_told++]);
    more = tell(news);
    if (news.receive != nullptr) resources_.repost(*news.receive);
  }
  if (!has_news()) {
    resources_.news.clear();
    resources_.news_told = resources_.news_freed = 0;
  }
  return true;
}

bool OfiTransport::tell(const News& news) {
  Connection* connection = news.connection;
  if (connection != nullptr && !connection->wanted) return true;
  switch (news.kind) {
    case News::Kind::accepted: sink_.accept(connection->peer, *connection); break;
    case News::Kind::opened: break;  // It only wakes the owner, whose posts can go now.
    case News::Kind::message: {
      Bytes payload = news.message;
      if (const auto header = take<Header>(payload))
        return sink_.deliver(*connection, *header, payload);
      connection->fail("sent a message without a header");
      break;
    }
    case News::Kind::transferred: sink_.transferred(*news.transfer, true); break;
    case News::Kind::landed:
      if (Link* writer = connection != nullptr ? connection : sink_.writer_of(news.notice)) {
        sink_.landed(*writer, news.notice);
      }
      break;
    case News::Kind::declined:
      resources_.context.counters.add(Count::fallbacks);
      sink_.declined(*connection, connection->reason);
      break;
    case News::Kind::lost: sink_.lost(*connection, connection->reason); break;
  }
  return true;
}

}  // namespace
}  // namespace tagwire::ofi

extern "C" [[gnu::visibility("default")]] tagwire::OpenTransport tagwire_open_ofi;

tagwire::Transport* tagwire_open_ofi(const tagwire::TransportContext& context) {
  tagwire::ofi::FileSizeSignalBlocked file_size_signal;
  try {
    return new tagwire::ofi::OfiTransport(context);
  } catch (const tagwire::Error& error) {
    if (!file_size_signal.take_pending()) throw;
    throw tagwire::Error(error.code(), fmt::format("{} (see ulimit -f)", error.what()));
  }
}
