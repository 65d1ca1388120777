#include "transports/ofi/connection.hpp"

#include <algorithm>

#include "transports/ofi/endpoints.hpp"

namespace tagwire::ofi {
namespace {

using Lock = AsyncProgress::Lock;
using Type = Frame::Type;

constexpr unsigned bit_of(Type type) { return 1U << static_cast<unsigned>(type); }

/// Where the provider copies anyway, a rendezvous saves less, and its round trip costs more. So it
/// does where each one needs a registration.
Link::Limits limits_on(const Resources& resources) {
  const std::size_t most = resources.frame_size - sizeof(Frame) - sizeof(Header);
  const std::string_view uncached = registration::Cache::obstacle(resources.context.settings);
  return {.max_payload = most,
          .eager_limit = resources.domain.wants_descriptors() && uncached.empty() ? most : 4 * most,
          .reads = true,
          // On iWARP a write completes when it has left, and not when it has arrived.
          .writes = resources.domain.info().ep_attr->protocol != FI_PROTO_IWARP,
          .reaches_gpu = resources.domain.reaches_gpu(),
          .uncached = uncached};
}

}  // namespace

Connection::Connection(Resources& resources, const Identity& its_peer, std::uint32_t number)
    : Link(limits_on(resources)), peer(its_peer), resources_(resources), number_(number) {}

void Connection::greeted(const Greeting& greeting) {
  peer_number_ = static_cast<std::uint32_t>(greeting.connection);
  if (!std::exchange(announced, true)) resources_.news.push_back({News::Kind::accepted, this});
}

void Connection::open() {
  if (stage == Stage::ended) return;
  stage = Stage::open;
  was_open_ = true;
  silence_ = {};
  resources_.news.push_back({News::Kind::opened, this});
}

void Connection::fail(std::string_view why) {
  if (std::exchange(stage, Stage::ended) == Stage::ended) return;
  reason = fmt::format("the peer on {} {}", resources_.context.device, why);
  declined = resources_.context.has_fallback && asked_for && !was_open_ && received_ == 0;
  resources_.news.push_back({declined ? News::Kind::declined : News::Kind::lost, this});
}

void Connection::disconnect() {
  const Lock lock{resources_.async_progress};
  if (!std::exchange(wanted, false)) return;
  stage = Stage::ended;
  unlink();
  early_.clear();
  rma_.discard_waiting();
  resources_.endpoints->hang_up(*this);
}

// Silence is counted in sweeps and not read off the clock, so that a suspended job lives on.
void Connection::sweep(Duration interval) {
  if (stage == Stage::unused || stage == Stage::ended) return;
  silence_ += interval;
  const Settings& settings = resources_.context.settings;
  const bool connected = resources_.domain.connected();
  const auto [limit, name] =
      was_open_   ? std::pair{settings.peer_timeout, "TAGWIRE_PEER_TIMEOUT"}
      : connected ? std::pair{settings.ofi_connect_timeout, "TAGWIRE_OFI_CONNECT_TIMEOUT"}
                  : std::pair{settings.connect_timeout, "TAGWIRE_CONNECT_TIMEOUT"};
  if (silence_ > limit) {
    fail(fmt::format("has not answered for {:g} s (see {})",
                     std::chrono::duration<double>{limit}.count(), name));
  } else if (was_open_ && silence_ >= limit / 4 && !asking_) {
    owe(Type::ping);
  }
}

bool Connection::taken(ssize_t result) {
  if (result != 0 && result != -FI_EAGAIN) fail(fmt::format("is cut off: {}", text_of(result)));
  return result == 0;
}

// Shares shrink as the buffers run out, so a peer that is stuck leaves some for the others.
template <class Fill>
bool Connection::post_frame(Type type, std::size_t size, const Fill& fill) {
  size += sizeof(Frame);
  const bool injected = size <= resources_.scratch.size() && type != Type::close;
  if (!injected && sends_posted_ >= resources_.spare_sends.size()) return false;
  Work* send = injected ? nullptr : resources_.spare_sends.back();
  std::byte* start = injected ? resources_.scratch.data() : send->memory.data();
  const Frame frame{type, peer_number_, sent_, received_};
  std::memcpy(start, &frame, sizeof frame);
  fill(start + sizeof frame);
  if (!taken(injected
                 ? fi_inject(endpoint, start, size, destination)
                 : fi_send(endpoint, start, size, send->descriptor, destination, &send->room))) {
    return false;
  }
  received_told_ = received_;
  if (injected) return true;
  resources_.spare_sends.pop_back();
  send->connection = this;
  sends_.push_back(*send);
  ++sends_posted_;
  return true;
}

bool Connection::send(const Header& header, Cursor& payload, std::size_t offset,
                      std::size_t length) {
  const Lock lock{resources_.async_progress};
  const auto fill = [&](std::byte* body) {
    std::memcpy(body, &header, sizeof header);
    payload.read(offset, {body + sizeof header, length});
  };
  if (stage != Stage::open) return false;
  resources_.backoff.reset();
  if (sent_ - acknowledged_ >= frame_window) return false;
  if (!post_frame(Type::message, sizeof header + length, fill)) return false;
  ++sent_;
  resources_.note_traffic();
  return true;
}

std::optional<RegisteredBuffer> Connection::register_memory(Bytes buffer, RegisteredBuffer::To to) {
  const Lock lock{resources_.async_progress};
  if (stage != Stage::open) return std::nullopt;
  const auto* region = resources_.domain.registrations().acquire(buffer, remote_access(to));
  if (region == nullptr) return std::nullopt;
  if (to == RegisteredBuffer::To::writes) open_to_writes_.push_back(region);
  return registered_buffer(*region, resources_.domain.remote(*region, buffer));
}

void Connection::deregister_memory(const RegisteredBuffer& registered) {
  const Lock lock{resources_.async_progress};
  const registration::Region& region = region_of(registered);
  const auto found = std::ranges::find(open_to_writes_, &region);
  if (found != open_to_writes_.end()) open_to_writes_.erase(found);
  registration::Cache& registrations = resources_.domain.registrations();
  registrations.release(region);
  // An rdm endpoint has no connection whose end would keep a failed peer from using its keys.
  if (!wanted) registrations.evict_idle();
}

bool Connection::start(Work::Kind kind, Transfer& transfer) {
  const Lock lock{resources_.async_progress};
  if (stage != Stage::open || !rma_.add_transfer(kind, transfer)) return false;
  catch_up();
  return true;
}

Link::Put Connection::put(Bytes part, const RemoteBuffer& remote, std::uint32_t notice) {
  const Lock lock{resources_.async_progress};
  if (stage != Stage::open || rma_.has_waiting()) return Put::again;
  if (!rma_.add_put(part, remote, notice)) return Put::refused;
  catch_up();
  return Put::posted;
}

bool Connection::post_own(Type type) {
  std::vector<std::byte> body;
  if (type == Type::hello) {
    append(body, bytes_of(greeting()));
    append(body, resources_.endpoints->name());
  }
  return post_frame(type, body.size(), [&](std::byte* to) { std::ranges::copy(body, to); });
}

bool Connection::post_notice(std::uint32_t notice) {
  return stage == Stage::open && post_frame(Type::landed, sizeof notice, [&](std::byte* to) {
           std::memcpy(to, &notice, sizeof notice);
         });
}

void Connection::owe(Type type) {
  owed_ |= bit_of(type);
  asking_ |= type == Type::ping;
  catch_up();
}

void Connection::catch_up() {
  for (const Type type : {Type::hello, Type::pong, Type::ping}) {
    const bool can = stage == Stage::open || (stage == Stage::dialling && type == Type::hello);
    if (can && (owed_ & bit_of(type)) != 0 && post_own(type)) owed_ &= ~bit_of(type);
  }
  if (stage == Stage::open) rma_.post();
  if (stage == Stage::ended || (owed_ == 0 && !rma_.has_waiting())) return unlink();
  if (!linked()) resources_.owing.push_back(*this);
}

void Connection::say_farewell() {
  if (was_open_ && reason.empty() && post_own(Type::close)) farewell_ = sends_.back();
}

bool Connection::confirm_delivery() {
  if (stage != Stage::open) return true;
  if (acknowledged_ == sent_) return !rma_.has_writes();
  if (!asking_) owe(Type::ping);
  return false;
}

bool Connection::on_frame(const Frame& frame, Bytes body, Work& receive) {
  if (stage == Stage::unused || stage == Stage::ended) return false;
  on_acknowledgement(frame.acknowledged);
  // While a message is missing nothing counts as a sign of life, so a lost one ends in a timeout.
  if (static_cast<std::int32_t>(frame.sequence - received_) <= 0) silence_ = {};
  switch (frame.type) {
    case Type::message: return on_message(frame.sequence, body, receive);
    case Type::ping: owe(Type::pong); return false;
    case Type::pong: asking_ = false; return false;
    case Type::close: fail("has closed the connection"); return false;
    case Type::landed:
      if (const auto notice = take<std::uint32_t>(body)) {
        resources_.news.push_back(
            {.kind = News::Kind::landed, .connection = this, .notice = *notice});
      } else {
        fail("sent a notice that is cut short");
      }
      return false;
    default: fail("sent a frame of an unknown type"); return false;
  }
}

void Connection::on_acknowledgement(std::uint32_t acknowledged) {
  if (static_cast<std::int32_t>(acknowledged - acknowledged_) <= 0) return;
  if (sent_ - acknowledged_ >= frame_window) resources_.news.push_back({News::Kind::opened, this});
  acknowledged_ = acknowledged;
}

bool Connection::on_message(std::uint32_t sequence, Bytes body, Work& receive) {
  if (sequence - received_ >= frame_window) {
    fail("sent a message outside its window");
    return false;
  }
  if (sequence != received_) {
    resources_.context.counters.add(Count::early_packets);
    early_.try_emplace(sequence, body.begin(), body.end());
    return false;
  }
  resources_.news.push_back({News::Kind::message, this, body, &receive});
  for (++received_; !early_.empty(); ++received_) {
    auto due = early_.extract(received_);
    if (due.empty()) break;
    resources_.news.push_back(
        {News::Kind::message, this, due.mapped(), nullptr, std::move(due.mapped())});
  }
  if (received_ - received_told_ >= frame_window / 4) owe(Type::pong);
  return true;
}

void Connection::on_completion(Work& work) {
  if (work.kind == Work::Kind::send || stage != Stage::open) return retire(work);
  silence_ = {};
  if (rma_.on_piece_done(work)) catch_up();
}

void Connection::retire(Work& work) {
  if (work.kind != Work::Kind::send) return rma_.retire(work);
  if (&work == farewell_) farewell_ = nullptr;
  work.unlink();
  work.connection = nullptr;
  --sends_posted_;
  resources_.spare_sends.push_back(&work);
}

void Connection::retire_all() {
  while (Work* send = sends_.front()) retire(*send);
  rma_.retire_all();
}

}  // namespace tagwire::ofi
