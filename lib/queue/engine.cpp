// What the engine does for the application's calls.
#include "lib/queue/engine.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tagwire {

using protocol::Held;
using protocol::Operation;
using protocol::Receive;
using protocol::Send;

Engine::Engine(Config config)
    : config_(std::move(config)),
      operations_(config_.owner),
      outbox_(operations_, counters_),
      credits_(config_.settings.unexpected_budget, outbox_, counters_),
      sender_(config_.settings, operations_, outbox_, counters_),
      fetcher_(config_.settings, operations_, outbox_, counters_),
      receiver_(operations_, credits_, fetcher_),
      peers_(static_cast<std::size_t>(config_.job_size)),
      router_(transport_context()) {}

Engine::~Engine() { shut_down(); }

Send& Engine::send(Rank to, Label label, const SendBuffer& data, bool synchronous) {
  Send& send = operations_.make_send(label, data, synchronous);
  Peer* peer = closing_ ? nullptr : reach(to);
  if (peer == nullptr) {
    operations_.fail(send, closing_ ? Errc::closed : Errc::bad_rank, to);
  } else if (peer->failed()) {
    operations_.fail(send, peer->failure, to);
  } else if (data.size > protocol::max_length) {
    operations_.fail(send, Errc::bad_argument, to);
  } else {
    sender_.start(*peer, send);
  }
  return send;
}

std::optional<Status> Engine::obstacle(const match::Selector& selector) {
  Rank source = selector.source;
  if (closing_) return Status{Errc::closed, source};
  if (source == any_source) {
    source = wildcard_failures_.take(selector.context).value_or(any_source);
    if (source == any_source) return std::nullopt;
  }
  const Peer* peer = reach(source);
  if (peer == nullptr) return Status{Errc::bad_rank, source};
  if (peer->failed()) return Status{peer->failure, source};
  if (peer->leaving) return Status{Errc::peer_closed, source};
  return std::nullopt;
}

Receive& Engine::receive(const match::Selector& selector, const RecvBuffer& room) {
  if (can_post(selector.source)) return post(selector, room);
  Receive& receive = operations_.make_receive(selector, room);
  Held* held = nullptr;
  if (const std::optional<Status> found = probe(selector, &held); !found) {
    posted_.push(receive);
  } else if (held == nullptr) {
    operations_.fail(receive, found->error, found->source);
  } else {
    receiver_.take_held(*held, receive);
  }
  return receive;
}

std::optional<Status> Engine::probe(const match::Selector& selector, Held** claimed) {
  if (!closing_) reach(selector.source);  // First, since connecting may deliver messages.
  auto* held = closing_ ? nullptr : static_cast<Held*>(unexpected_.find(selector));
  if (held == nullptr) return obstacle(selector);
  if (claimed != nullptr) {
    remove_unexpected(*held);
    *claimed = held;
  }
  return held->status();
}

Receive& Engine::receive_claimed(Held* held, const RecvBuffer& room) {
  Receive& receive = operations_.make_receive({any_source, any_tag()}, room);
  if (held == nullptr || closing_) {
    operations_.fail(receive, closing_ ? Errc::closed : Errc::bad_argument, any_source);
  } else {
    receiver_.take_held(*held, receive);
  }
  return receive;
}

void Engine::cancel_send(Send& send) {
  const bool to_self = send.peer->is_self;
  sender_.cancel(send);
  // Nobody else has a say in that, so programs expect the outcome at once.
  while (to_self && !send.done.load(std::memory_order_relaxed) && progress()) continue;
}

void Engine::cancel(Operation& operation) {
  if (operation.is_send) return cancel_send(static_cast<Send&>(operation));
  auto& receive = static_cast<Receive&>(operation);
  if (!receive.linked()) return;
  posted_.remove(receive);
  operations_.fail(receive, Errc::cancelled, receive.selector.source);
}

void Engine::hurry(Operation& operation) {
  if (operation.is_send) return;
  if (protocol::Fetch* fetch = static_cast<Receive&>(operation).fetch) fetcher_.hurry(*fetch);
}

bool Engine::flush_backlog() {
  bool posted = false;
  auto& backlogged = outbox_.backlogged();
  backlogged.for_each([&](Peer& peer) { posted |= sender_.flush(peer); });
  // Links may share the device's room, so the first turn goes round.
  if (Peer* first = backlogged.pop_front()) backlogged.push_back(*first);
  return posted;
}

bool Engine::service() {
  bool happened = false;
  for (Transport* transport : router_.active()) happened |= transport->service();
  explain_new_peers();
  constexpr std::uint64_t services_per_trim = 64;
  if (++services_ % services_per_trim == 0) trim_pools();
  return happened;
}

void Engine::trim_pools() {
  operations_.trim();
  outbox_.trim();
  fetcher_.trim();
  receiver_.trim();
  posted_.trim();
  unexpected_.trim();
}

bool Engine::catch_up() {
  for (Transport* transport : router_.active()) transport->arm();
  return service() || progress();
}

void Engine::begin_closing() {
  explain_new_peers();
  closing_ = true;
  all_well_ = false;
  posted_.for_each([&](match::Posted& receive) { cancel(static_cast<Receive&>(receive)); });
}

bool Engine::wound_down() {
  // A goodbye voids the peer's offers, so it waits for the fetches that have begun.
  if (!fetcher_.idle()) return false;
  if (!said_goodbye_) {
    said_goodbye_ = true;
    for (const auto& peer : peers_) {
      if (peer && !peer->failed()) sender_.say_goodbye(*peer);
    }
  }
  return settled();
}

bool Engine::settled() { return sender_.idle() && at_rest(); }

bool Engine::at_rest() {
  const auto transports = router_.active();
  return outbox_.backlogged().empty() && fetcher_.idle() && !receiver_.assembling() &&
         std::all_of(transports.begin(), transports.end(), std::mem_fn(&Transport::drained));
}

bool Engine::has_freed_receives() {
  bool any = false;
  posted_.for_each([&](match::Posted& posted) {
    const auto& receive = static_cast<Receive&>(posted);
    any |= receive.released && receive.continuation == nullptr;
  });
  return any;
}

void Engine::shut_down() {
  begin_closing();
  for (const auto& peer : peers_) {
    if (peer) fail_peer(*peer, Errc::closed, "this queue was closed");
  }
  router_.destroy_transports();
}

std::string Engine::explain(const Status& status) const {
  const Peer* peer = known(status.source);
  if (status.error == Errc::truncated) {
    return fmt::format("a message of {} bytes from rank {} does not fit the buffer of {}",
                       status.sent_length, status.source, status.length);
  }
  if (status.error == Errc::bad_rank) {
    return fmt::format("there is no rank {}: the ranks are 0 to {}", status.source, size() - 1);
  }
  if (status.error == Errc::peer_closed) {
    return fmt::format("rank {} has finalized or closed its queue", status.source);
  }
  if (peer != nullptr && peer->failed() && peer->failure == status.error) {
    return fmt::format("rank {}: {}", peer->rank, reasons_.at(peer->rank));
  }
  // Another rank may have passed the failure on before we hear of it ourselves.
  if (status.error == Errc::peer_failed && status.source != any_source) {
    return fmt::format("rank {}: {}", status.source, describe(status.error));
  }
  return describe(status.error);
}

}  // namespace tagwire
