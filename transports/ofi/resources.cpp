#include "transports/ofi/resources.hpp"

#include <algorithm>
#include <array>

#include "transports/ofi/connection.hpp"
#include "transports/ofi/endpoints.hpp"
#include "transports/ofi/providers.hpp"

namespace tagwire::ofi {
namespace {

// Together 2 MiB, which leaves the application room under the usual `ulimit -l`.
constexpr std::size_t send_buffers = 64;
constexpr std::size_t receive_buffers = 64;

}  // namespace

Slab::Slab(Domain& domain, std::size_t count, std::size_t size)
    : memory(allocate_pages(count * size)),
      region(domain.pin({memory.get(), whole_pages(count * size)})),
      works(count) {
  std::byte* next = memory.get();
  for (Work& work : works) {
    work.memory = {std::exchange(next, next + size), size};
    work.descriptor = region ? fi_mr_desc(region.get()) : nullptr;
  }
}

void Slab::free_buffers() {
  for (Work& work : works) work.memory = {};
  region.reset();
  memory.reset();
}

Resources::Resources(const TransportContext& its_context)
    : ProgressState(its_context),
      context(its_context),
      domain(context),
      frame_size(std::min(largest_frame, domain.info().ep_attr->max_msg_size)),
      has_writedata(has_completion_data(domain.info())),
      scratch(std::min(frame_size, domain.info().tx_attr->inject_size)),
      by_number_(static_cast<std::uint32_t>(random_word())) {}

Resources::~Resources() = default;

void Resources::stock(fid_ep* shared_receiver) {
  sends_ = std::make_unique<Slab>(domain, send_buffers, frame_size);
  for (Work& send : sends_->works) {
    send.kind = Work::Kind::send;
    spare_sends.push_back(&send);
  }
  shared_receiver_ = shared_receiver;
  if (shared_receiver == nullptr) return;
  const std::size_t count = std::min(receive_buffers, domain.info().rx_attr->size);
  receives_ = std::make_unique<Slab>(domain, count, frame_size);
  for (Work& receive : receives_->works) repost(receive);
}

void Resources::clear() {
  shared_receiver_ = nullptr;
  while (unposted_.pop_front() != nullptr) continue;
  if (!domain.binds_regions()) return;
  domain.bind_regions_to(nullptr);
  for (Slab* slab : {sends_.get(), receives_.get()}) {
    if (slab != nullptr) slab->region.reset();
  }
}

Connection& Resources::connection_to(const Identity& peer) {
  Connection*& known = by_peer_[peer];
  if (known != nullptr) return *known;
  const std::uint32_t number = by_number_.vacancy();
  known = connections_.emplace_back(std::make_unique<Connection>(*this, peer, number)).get();
  by_number_.add(*known);
  return *known;
}

bool Resources::forget(const Identity& peer) {
  const auto found = by_peer_.find(peer);
  if (found == by_peer_.end()) return true;
  Connection* connection = found->second;
  const bool unused = connection->stage == Connection::Stage::unused;
  if ((connection->wanted && !unused) || connection->has_work()) return false;
  endpoints->forget(*connection);
  const auto untold = std::span{news}.subspan(news_told);
  if (std::ranges::count(untold, connection, &News::connection) > 0) return false;
  by_number_.remove(connection->number());
  by_peer_.erase(found);
  std::erase_if(connections_, [&](const auto& it) { return it.get() == connection; });
  return true;
}

bool Resources::harvest() {
  std::array<fi_cq_data_entry, 16> completions;
  const ssize_t count = fi_cq_read(domain.completions(), completions.data(), completions.size());
  for (ssize_t i = 0; i < count; ++i) on_completion(completions[i]);
  if (count == -FI_EAVAIL) on_error();
  while (!unposted_.empty() && try_repost(*unposted_.front())) unposted_.pop_front();
  owing.for_each([](Connection& connection) { connection.catch_up(); });
  return count > 0 || count == -FI_EAVAIL;
}

void Resources::on_completion(const fi_cq_data_entry& completion) {
  auto* work = static_cast<Work*>(static_cast<ProviderRoom*>(completion.op_context));
  // On a shared receive context, the verbs provider of 1.17 reports a write as a message with data.
  constexpr std::uint64_t message_with_data = FI_RECV | FI_REMOTE_CQ_DATA;
  if ((completion.flags & FI_REMOTE_WRITE) != 0 ||
      (completion.flags & message_with_data) == message_with_data) {
    news.push_back(
        {.kind = News::Kind::landed, .notice = static_cast<std::uint32_t>(completion.data)});
    const fi_info& info = domain.info();
    if (((info.mode | info.rx_attr->mode) & FI_RX_CQ_DATA) != 0 && work != nullptr) repost(*work);
  } else if (work != nullptr && work->kind == Work::Kind::receive) {
    on_arrival(*work, completion.len);
  } else if (work != nullptr && work->connection != nullptr) {
    work->connection->on_completion(*work);
  }
}

// A receive that fails names no sender. Its message leaves a gap, which Connection notices.
void Resources::on_error() {
  // It has grown in version 1.20, which we may have asked for with older headers.
  struct {
    fi_cq_err_entry known;
    std::array<std::uint64_t, 4> later;
  } room{};
  fi_cq_err_entry& error = room.known;
  if (fi_cq_readerr(domain.completions(), &error, 0) != 1 || error.op_context == nullptr) return;
  Work& work = *static_cast<Work*>(static_cast<ProviderRoom*>(error.op_context));
  // So end those of a request that has lost to a crossing one. The event queue tells what it means.
  if (work.connection != nullptr && work.kind == Work::Kind::receive &&
      std::abs(error.err) == FI_ECANCELED)
    return;
  if (Connection* connection = work.connection) {
    connection->fail(fmt::format("is cut off: {}", fi_strerror(std::abs(error.err))));
    if (work.kind != Work::Kind::receive) connection->retire(work);
  } else if (work.kind == Work::Kind::receive) {
    repost(work);
  }
}

void Resources::on_arrival(Work& receive, std::size_t length) {
  Bytes body = receive.memory.first(std::min(length, receive.memory.size()));
  const auto frame = take<Frame>(body);
  Connection* connection = frame ? by_number_.find(frame->connection) : nullptr;
  if (frame && frame->type == Frame::Type::hello) {
    endpoints->on_hello(body);
  } else if (connection == nullptr) {
    context.counters.add(Count::packets_foreign);
  } else if (connection->on_frame(*frame, body, receive)) {
    return;
  }
  repost(receive);
}

bool Resources::try_repost(Work& receive) {
  Connection* owner = receive.connection;
  fid_ep* receiver = owner != nullptr ? owner->endpoint : shared_receiver_;
  if (receiver == nullptr || (owner != nullptr && owner->stage == Connection::Stage::ended)) {
    return true;
  }
  return fi_recv(receiver, receive.memory.data(), receive.memory.size(), receive.descriptor,
                 FI_ADDR_UNSPEC, &receive.room) == 0;
}

void Resources::repost(Work& receive) {
  if (!try_repost(receive)) unposted_.push_back(receive);
}

void Resources::free_receives() {
  for (news_freed = std::max(news_freed, news_told); news_freed < news.size(); ++news_freed) {
    News& item = news[news_freed];
    if (item.receive == nullptr) continue;
    item.copy.assign(item.message.begin(), item.message.end());
    item.message = item.copy;
    repost(*std::exchange(item.receive, nullptr));
  }
}

}  // namespace tagwire::ofi
