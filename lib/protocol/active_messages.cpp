#include "lib/protocol/active_messages.hpp"

namespace tagwire::protocol {

std::optional<Event> ActiveMessages::take() {
  listener_is_due_ = !events_.empty();
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

void ActiveMessages::send(Peer& peer, Context context, Bytes body) {
  do {
    const Bytes part = body.first(std::min(body.size(), sizeof Notice::payload));
    body = body.subspan(part.size());
    outbox_.notify(peer, header_of(Kind::active, body.size(), {Tag{}, context}), part);
  } while (!body.empty());
}

void ActiveMessages::on_part(const Peer& peer, const Header& header, Bytes payload) {
  std::vector<std::byte>& body = partial_[peer.rank];
  if (body.size() + payload.size() + value_of(header) > max_eager) {
    throw Violation{"an active message that is too long"};
  }
  append(body, payload);
  if (value_of(header) > 0) return;
  report({Errc::ok, peer.rank, Context{header.first}, std::move(body)});
  partial_.erase(peer.rank);
}

void ActiveMessages::report(Event event) {
  if (!listener_) return;
  events_.push_back(std::move(event));
  if (std::exchange(listener_is_due_, true)) return;
  operations_.call_soon([listener = listener_](const Status& /*none*/) { listener(); }, {});
}

void ActiveMessages::abandon(const Peer& peer) {
  partial_.erase(peer.rank);
  if (!peer.leaving && peer.failure != Errc::closed) report({peer.failure, peer.rank});
}

}  // namespace tagwire::protocol
